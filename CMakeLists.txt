cmake_minimum_required(VERSION 3.25)
project(octavo VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Quantization-aware training on any number of CPUs and GPUs")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
option(BUILD_TESTING "Build the tests" ON)
option(OCTAVO_UNITY "Compile several files at once, which makes a full build faster" ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_program(CCACHE ccache)
if(CCACHE)
  # With relative paths, the wheel's build reuses the objects of the usual build.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_package(Iconv REQUIRED)
find_package(ZLIB REQUIRED)
find_package(EXPAT REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
# Only its own package knows what a recent Protocol Buffers needs, but Debian has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(yaml-cpp REQUIRED)
# Debian's CMake package for oneDNN asks for OpenCL's headers, and the others have none.
find_library(DNNL_LIBRARY dnnl REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)
# conda-forge has this only in ONNX's Python package.
file(GLOB python_packages $ENV{CONDA_PREFIX}/lib/python3*/site-packages)
find_file(ONNX_PROTO onnx/onnx.proto HINTS ${python_packages} REQUIRED)
find_program(FLATC flatc REQUIRED)

# Fused multiply-adds would give other bits on other devices.
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-ffp-contract=off>")

include(cmake/csv.cmake)
include(cmake/cuda.cmake)
include(cmake/folder.cmake)

# From the bottom up. A folder can include only those that it names here, and theirs.
octavo_folder(base LIBRARIES absl::cleanup absl::function_ref absl::statusor absl::str_format
              absl::strings absl::time Threads::Threads ${UTF8PROC_LIBRARY} ${XXHASH_LIBRARY})
octavo_protos(job graph plan checkpoint event index node_metadata run)
octavo_folder(kernels USES base LIBRARIES ${DNNL_LIBRARY} OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
octavo_folder(graph USES kernels proto)
octavo_folder(models USES graph)
octavo_folder(quant USES models)
octavo_folder(placement USES models)
octavo_folder(formats USES quant LIBRARIES nlohmann_json::nlohmann_json PNG::PNG ${CSV_LIBRARY}
              ${ZIP_LIBRARY} CURL::libcurl OpenSSL::Crypto)
octavo_folder(data USES base proto LIBRARIES JPEG::JPEG PNG::PNG ZLIB::ZLIB ${CSV_LIBRARY}
              ${EXIF_LIBRARY} ${ZIP_LIBRARY} Iconv::Iconv nlohmann_json::nlohmann_json
              EXPAT::EXPAT ${YAML_CPP_LIBRARIES})
octavo_folder(worker USES data formats placement)
target_link_libraries(octavo_worker PRIVATE MPI::MPI_CXX)
octavo_folder(training USES worker)
octavo_folder(diagnostics USES training)
octavo_folder(orchestrator USES diagnostics LIBRARIES ${YAML_CPP_LIBRARIES})
octavo_folder(cli USES orchestrator LIBRARIES CLI11::CLI11)

octavo_flatbuffer(formats tflite)
octavo_outside_proto(formats ${ONNX_PROTO})
# No step spends time in these folders, and -O1 compiles much faster than -O2.
foreach(folder cli orchestrator diagnostics formats models)
  target_compile_options(octavo_${folder} PRIVATE -O1)
endforeach()
# These let loops vectorize, and change no result.
target_compile_options(octavo_kernels PRIVATE -fno-math-errno -fno-trapping-math -O3)
set_source_files_properties(base/numbers.cc data/images/resample.cc PROPERTIES COMPILE_OPTIONS -O3)
# Like the libraries' convolutions, these may differ between instruction sets.
set_source_files_properties(kernels/cpu/sparse_conv.cc PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
target_compile_definitions(octavo_kernels PUBLIC OCTAVO_VERSION="${PROJECT_VERSION}")
target_include_directories(octavo_kernels PUBLIC include)
# The GPU backend holds a few files of these too, and must not draw in their neighbours.
set_target_properties(octavo_base octavo_kernels PROPERTIES POSITION_INDEPENDENT_CODE ON)
set_target_properties(octavo_kernels PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(file anchor_ops cell_assignment region_crops region_matching suppression)
  set_source_files_properties(kernels/cpu/${file}.cc PROPERTIES UNITY_GROUP detection)
endforeach()
if(OCTAVO_HAS_CUDA)
  add_subdirectory(kernels/cuda)
endif()

add_custom_target(octavo_commit
  COMMAND ${CMAKE_COMMAND} -D OUTPUT=${PROJECT_BINARY_DIR}/generated/cli/commit.h -P cmake/commit.cmake
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} BYPRODUCTS generated/cli/commit.h)
add_dependencies(octavo_cli octavo_commit)
add_dependencies(octavo_headers octavo_commit)
target_include_directories(octavo_cli PRIVATE ${PROJECT_BINARY_DIR}/generated/cli)
target_compile_definitions(octavo_cli PRIVATE OCTAVO_CUDA_VERSION="$<$<BOOL:${OCTAVO_HAS_CUDA}>:${CUDAToolkit_VERSION}>")
set_source_files_properties(cli/version.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(octavo cli/main.cc)
target_link_libraries(octavo PRIVATE octavo_cli)
# So that the GPU backend writes to the program's log, not to one of its own.
target_link_options(octavo PRIVATE LINKER:--export-dynamic-symbol=*LogLine*)

add_library(snake MODULE examples/snake/snake.c)
target_include_directories(snake PRIVATE include)
target_link_libraries(snake PRIVATE m)
set_target_properties(snake PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(SKBUILD)
  include(cmake/wheel.cmake)
else()
  include(cmake/install.cmake)
endif()

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
