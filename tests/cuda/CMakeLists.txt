# The backend on a simulated GPU: see simulator.h and emulator.h. Its device code is compiled as C++.
file(GLOB_RECURSE device_code CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu)
set_source_files_properties(${device_code} PROPERTIES LANGUAGE CXX)
add_library(octavo_simulator SHARED ${device_code} emulated_warps.cc emulator.cc simulated_engines.cc
            simulated_nccl.cc simulated_runtime.cc)
target_link_libraries(octavo_simulator PRIVATE octavo_cuda_host MPI::MPI_CXX)
target_include_directories(octavo_simulator PRIVATE ..)
target_compile_options(octavo_simulator PRIVATE -O2 -fno-semantic-interposition)
set_source_files_properties(emulated_warps.cc PROPERTIES COMPILE_OPTIONS -O3)
target_link_options(octavo_simulator PRIVATE LINKER:--as-needed)
set_target_properties(octavo_simulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_test(NAME units_simulated_gpu COMMAND octavo_tests --gtest_filter=*Gpu*)
set_tests_properties(units_simulated_gpu PROPERTIES ENVIRONMENT OCTAVO_GPU_BACKEND=$<TARGET_FILE:octavo_simulator>)

# cuDNN lists the engines that it compiles at run time only if a driver loads. This one has every
# function of NVIDIA's stub, and all but a few return CUDA_ERROR_STUB_LIBRARY.
file(STRINGS ${CUDAToolkit_LIBRARY_DIR}/stubs/libcuda.so calls REGEX "^cu[A-Z][A-Za-z0-9_]+$")
list(REMOVE_DUPLICATES calls)
list(JOIN calls ")\nFAILS(" calls)
file(CONFIGURE OUTPUT failing_calls.c CONTENT
     "#define FAILS(name) __attribute__((weak)) int name(void) { return 34; }\nFAILS(${calls})\n")
add_library(mock_driver MODULE mock_driver.c ${CMAKE_CURRENT_BINARY_DIR}/failing_calls.c)
set_target_properties(mock_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY driver)

add_executable(cudnn_test cudnn_test.cc)
target_link_libraries(cudnn_test PRIVATE octavo_orchestrator octavo_cuda MPI::MPI_CXX GTest::gmock GTest::gtest_main)
target_include_directories(cudnn_test PRIVATE ..)
target_include_directories(cudnn_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/configs ${PROJECT_BINARY_DIR}/configs SYMBOLIC)
target_compile_options(cudnn_test PRIVATE -O0)
add_dependencies(cudnn_test mock_driver)
add_test(NAME cudnn_engines COMMAND cudnn_test)
set_tests_properties(cudnn_engines PROPERTIES COST 50 ENVIRONMENT_MODIFICATION
  "LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:mock_driver>;LD_LIBRARY_PATH=path_list_append:${CUDAToolkit_LIBRARY_DIR}")
# Without a driver, cuDNN loads a library again and again, and that leaks each time.
set_property(TEST cudnn_engines APPEND PROPERTY ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
