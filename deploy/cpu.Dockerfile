# octavo for CPUs alone. From the repository's root:
#   docker build -f deploy/cpu.Dockerfile -t octavo:cpu .
FROM debian:12-slim AS build
COPY . /src
RUN /src/scripts/package.sh

FROM debian:12-slim
COPY --from=build /src/build/packages/*.deb /tmp/
COPY deploy/pod-ssh.sh /tmp/
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/*.deb openssh-server \
 && /tmp/pod-ssh.sh && rm -rf /tmp/* /var/lib/apt/lists/*
CMD ["octavo", "--help"]
