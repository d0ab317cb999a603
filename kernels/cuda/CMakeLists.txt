# The GPU backend: one library, which the program loads at run time.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# The part that calls only CUDA's runtime and NCCL. Tests link it to simulations of those.
add_library(octavo_cuda_host OBJECT backend.cc engine_chooser.cc engine_conv.cc launch_table.cc library.cc
            nccl_collective.cc queue.cc tuned/checked.cc tuned/trial_operands.cc)
target_include_directories(octavo_cuda_host SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR} ${NCCL_INCLUDE_DIR})
target_link_libraries(octavo_cuda_host PUBLIC octavo_kernels)

# The tuned kernels use instructions that came with compute capability 8.0.
add_library(octavo_cuda_tuned OBJECT tuned/batch_matmul.cu tuned/conv.cu tuned/definitions.cu tuned/depthwise.cu
            tuned/pointwise.cu tuned/pooling.cu tuned/weight_gradient.cu)
target_link_libraries(octavo_cuda_tuned PRIVATE octavo_kernels)
set(architectures ${CMAKE_CUDA_ARCHITECTURES})
list(FILTER architectures EXCLUDE REGEX "^7[0-9](-|$)")
if(NOT architectures)
  set(architectures 80)
endif()
set_target_properties(octavo_cuda_tuned PROPERTIES CUDA_ARCHITECTURES "${architectures}")

add_library(octavo_cuda SHARED device_kernels.cu engines/cublas.cc engines/cudnn.cc engines/engines.cc
            engines/plan_cache.cc)
target_link_libraries(octavo_cuda PRIVATE octavo_cuda_host octavo_cuda_tuned CUDA::cudart_static CUDA::cublasLt ${CUDNN_LIBRARY} ${NCCL_LIBRARY})
# Without fused multiply-adds, and with subnormals flushed to zero, portable kernels give the CPU's bits.
foreach(target octavo_cuda octavo_cuda_tuned)
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda --expt-relaxed-constexpr --fmad=false --ftz=true --threads=0
    -Xcompiler=-ffp-contract=off>)
endforeach()
target_link_options(octavo_cuda PRIVATE LINKER:--as-needed)
set_target_properties(octavo_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
