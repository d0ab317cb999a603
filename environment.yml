# What the build needs, without root. docs/install.md has the commands.
name: octavo
channels: [conda-forge, nodefaults]
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake
  - ninja
  - cli11
  - expat
  - flatbuffers
  - gmock
  - gtest
  - libabseil
  - libcurl
  - libexif
  - libjpeg-turbo
  - libpng
  - libprotobuf
  - libutf8proc
  - libzip
  - nlohmann_json
  - onednn=3.*=*omp*
  - onnx # For its onnx.proto.
  - openmpi=5
  - openssl
  - xxhash
  - yaml-cpp
  - zlib
