# octavo for CPUs alone. From the repository's root:
#   docker build -f deploy/cpu.Dockerfile -t octavo:cpu .
FROM debian:12-slim AS build
COPY . /src
RUN /src/scripts/build.sh && /src/scripts/stage.sh /staged

FROM debian:12-slim
COPY --from=build /staged /usr/local
COPY scripts/common.sh scripts/install-runtime.sh deploy/pod-ssh.sh /opt/octavo/
RUN /opt/octavo/install-runtime.sh /usr/local && /opt/octavo/pod-ssh.sh && rm -rf /var/lib/apt/lists/*
CMD ["octavo", "--help"]
