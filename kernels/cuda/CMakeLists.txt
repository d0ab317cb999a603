# The GPU backend: one library, which the program loads at run time.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# The part that calls only CUDA's runtime and NCCL. Tests link it to simulations of those.
add_library(octavo_cuda_host OBJECT backend.cc engine_chooser.cc engine_conv.cc library.cc nccl_collective.cc queue.cc)
target_include_directories(octavo_cuda_host SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR} ${NCCL_INCLUDE_DIR})
target_link_libraries(octavo_cuda_host PUBLIC octavo_kernels)

add_library(octavo_cuda SHARED device_kernels.cu engines/cublas.cc engines/cudnn.cc engines/engines.cc
            engines/plan_cache.cc)
target_link_libraries(octavo_cuda PRIVATE octavo_cuda_host CUDA::cudart_static CUDA::cublasLt ${CUDNN_LIBRARY} ${NCCL_LIBRARY})
# Without fused multiply-adds, and with subnormals flushed to zero, portable kernels give the CPU's bits.
target_compile_options(octavo_cuda PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda --expt-relaxed-constexpr --fmad=false --ftz=true --threads=0
  -Xcompiler=-ffp-contract=off>)
target_link_options(octavo_cuda PRIVATE LINKER:--as-needed)
set_target_properties(octavo_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
