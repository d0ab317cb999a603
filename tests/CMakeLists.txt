find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cc)
list(FILTER sources EXCLUDE REGEX "/cuda/")
add_executable(octavo_tests ${sources} support/model_runner.cc)
target_link_libraries(octavo_tests PRIVATE octavo_orchestrator GTest::gmock GTest::gtest_main)
target_include_directories(octavo_tests PRIVATE .)
add_dependencies(octavo_tests snake)
configure_file(op_cases.yaml ${PROJECT_BINARY_DIR}/op_cases.yaml COPYONLY)
target_compile_options(octavo_tests PRIVATE -O0)
set_target_properties(octavo_tests PROPERTIES UNITY_BUILD ${OCTAVO_UNITY} UNITY_BUILD_BATCH_SIZE 0)

add_executable(training_forward support/training_forward.cc)
target_link_libraries(training_forward PRIVATE octavo_orchestrator)

add_executable(read_batches ${PROJECT_SOURCE_DIR}/bench/read_batches.cc)
target_link_libraries(read_batches PRIVATE octavo_orchestrator)

# Without libFuzzer it is only compiled.
add_library(fuzz_entry OBJECT fuzz/fuzz_readers.cc)
target_link_libraries(fuzz_entry PUBLIC octavo_orchestrator)
if(OCTAVO_FUZZ)
  add_executable(fuzz_readers)
  target_link_libraries(fuzz_readers PRIVATE fuzz_entry -fsanitize=fuzzer)
  # No reader runs a kernel, and they are slow to build.
  target_compile_options(octavo_kernels PRIVATE -O0 -fno-sanitize=all)
endif()

add_test(NAME units COMMAND octavo_tests)

if(OCTAVO_HAS_CUDA)
  add_subdirectory(cuda)
else()
  add_test(NAME cuda COMMAND ${CMAKE_COMMAND} -E echo "Skipped: there is no GPU backend in this build.")
  set_tests_properties(cuda PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endif()

# The command line, tested from Python. scripts/test.sh makes the environment.
set(OCTAVO_PYTHON ${PROJECT_SOURCE_DIR}/.venv/bin/python CACHE FILEPATH "Has tests/requirements.txt")
function(octavo_pytest name)
  add_test(NAME ${name} COMMAND ${OCTAVO_PYTHON} -m pytest -rs ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  # Tests run side by side, so the reference implementations' idle threads must not spin.
  set_tests_properties(${name} PROPERTIES LABELS python ENVIRONMENT
                       "OCTAVO_BIN=$<TARGET_FILE_DIR:octavo>;OMP_WAIT_POLICY=passive;OPENBLAS_NUM_THREADS=1")
  # Containers often forbid bytecode, and each test would then compile its imports anew.
  set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT
               PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX=${PROJECT_BINARY_DIR}/pycache)
endfunction()
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS cli/test_*.py)
foreach(script ${scripts})
  cmake_path(GET script STEM name)
  octavo_pytest(${name} ${script})
endforeach()

# A CPU with nothing beyond AVX2 would run these twice in the same way.
file(STRINGS /proc/cpuinfo wider_instructions REGEX "avx512|avx_vnni" LIMIT_COUNT 1)
if(wider_instructions)
  add_test(NAME units_avx2 COMMAND octavo_tests --gtest_filter=*OpTest*:Conv*)
  octavo_pytest(exactness_avx2 -m exactness)
  set_property(TEST units_avx2 exactness_avx2 APPEND PROPERTY ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)
  set_property(TEST exactness_avx2 PROPERTY COST 100)
endif()

# `ctest -L quick` takes about a minute. The long tests start first, so that the others fill in.
set_property(TEST units test_commands test_compatibility test_doctor test_faults test_repeatable
             test_resume APPEND PROPERTY LABELS quick)
set_tests_properties(test_main_job test_gpu test_simulated_gpus test_submit test_clusters test_detection test_pretrained
                     test_manual test_mask_rcnn test_litert PROPERTIES COST 100)
set_property(TEST units test_images test_repeatable test_resume APPEND PROPERTY LABELS threads)
