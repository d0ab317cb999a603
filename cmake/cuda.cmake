# Sets OCTAVO_HAS_CUDA if the GPU backend can be built, and says why not otherwise.
option(OCTAVO_CUDA "Build the GPU backend where nvcc is found" ON)
if(NOT OCTAVO_CUDA)
  return()
endif()

find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND)
  message(NOTICE "No GPU backend is built: there is no nvcc of CUDA 12 or later.")
  return()
endif()
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR})
find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${CUDAToolkit_LIBRARY_DIR})
if(NOT (CUDNN_INCLUDE_DIR AND NCCL_INCLUDE_DIR AND CUDNN_LIBRARY AND NCCL_LIBRARY))
  message(WARNING "No GPU backend is built: it needs cuDNN 9 and NCCL. Add their folders to CMAKE_PREFIX_PATH.")
  return()
endif()

set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
# Code for 8.0 also runs on 8.6 and 8.9, and the PTX on later cards.
set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "")
enable_language(CUDA)
# CMake 3.25.1 does not know this flag yet.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
set(OCTAVO_HAS_CUDA ON)
