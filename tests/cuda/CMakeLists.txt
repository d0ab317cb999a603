# The backend's host code on a simulated GPU: see simulator.h.
add_library(octavo_simulator SHARED simulated_kernels.cc simulated_nccl.cc simulated_runtime.cc)
target_link_libraries(octavo_simulator PRIVATE octavo_cuda_host MPI::MPI_CXX)
target_include_directories(octavo_simulator PRIVATE ..)
target_compile_options(octavo_simulator PRIVATE -O1)
target_link_options(octavo_simulator PRIVATE LINKER:--as-needed)
set_target_properties(octavo_simulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_test(NAME units_simulated_gpu COMMAND octavo_tests --gtest_filter=*Gpu*)
set_tests_properties(units_simulated_gpu PROPERTIES ENVIRONMENT OCTAVO_GPU_BACKEND=$<TARGET_FILE:octavo_simulator>)

# cuDNN lists the engines that it compiles at run time only if a driver loads; the stub will do.
add_executable(cudnn_test cudnn_test.cc)
target_link_libraries(cudnn_test PRIVATE octavo_orchestrator octavo_cuda MPI::MPI_CXX GTest::gmock GTest::gtest_main)
target_include_directories(cudnn_test PRIVATE ..)
target_include_directories(cudnn_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/configs ${PROJECT_BINARY_DIR}/configs SYMBOLIC)
target_compile_options(cudnn_test PRIVATE -O0)
file(CREATE_LINK ${CUDAToolkit_LIBRARY_DIR}/stubs/libcuda.so ${CMAKE_CURRENT_BINARY_DIR}/libcuda.so.1 SYMBOLIC)
add_test(NAME cudnn_engines COMMAND cudnn_test)
set_tests_properties(cudnn_engines PROPERTIES COST 50 ENVIRONMENT_MODIFICATION
  "LD_LIBRARY_PATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR};LD_LIBRARY_PATH=path_list_append:${CUDAToolkit_LIBRARY_DIR}")
# Without a driver, cuDNN loads a library again and again, and that leaks each time.
set_property(TEST cudnn_engines APPEND PROPERTY ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
