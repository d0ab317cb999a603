# octavo with its CUDA backend; the base images bring cuDNN, NVRTC and NCCL. From the repository's root:
#   docker build -f deploy/cuda.Dockerfile -t octavo:cuda .
FROM nvidia/cuda:13.0.2-cudnn-devel-ubuntu24.04 AS build
COPY . /src
RUN /src/scripts/package.sh

FROM nvidia/cuda:13.0.2-cudnn-runtime-ubuntu24.04
COPY --from=build /src/build/packages/*.deb /tmp/
COPY deploy/pod-ssh.sh /tmp/
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/*.deb openssh-server \
 && /tmp/pod-ssh.sh && rm -rf /tmp/* /var/lib/apt/lists/*
CMD ["octavo", "--help"]
