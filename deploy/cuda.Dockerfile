# octavo with its CUDA backend; the base images bring cuDNN and NCCL. From the repository's root:
#   docker build -f deploy/cuda.Dockerfile -t octavo:cuda .
FROM nvidia/cuda:12.9.1-cudnn-devel-ubuntu24.04 AS build
COPY . /src
RUN /src/scripts/build.sh && /src/scripts/stage.sh /staged

FROM nvidia/cuda:12.9.1-cudnn-runtime-ubuntu24.04
COPY --from=build /staged /usr/local
COPY scripts/common.sh scripts/install-runtime.sh deploy/pod-ssh.sh /opt/octavo/
RUN /opt/octavo/install-runtime.sh /usr/local && /opt/octavo/pod-ssh.sh && rm -rf /var/lib/apt/lists/*
CMD ["octavo", "--help"]
