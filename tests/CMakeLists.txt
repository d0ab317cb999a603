find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cc)
add_executable(octavo_tests ${sources} support/model_runner.cc)
target_link_libraries(octavo_tests PRIVATE octavo_orchestrator GTest::gmock GTest::gtest_main)
target_include_directories(octavo_tests PRIVATE .)
target_compile_definitions(octavo_tests PRIVATE OCTAVO_OP_CASES="${CMAKE_CURRENT_SOURCE_DIR}/op_cases.yaml")
target_compile_options(octavo_tests PRIVATE -O0)

add_executable(training_forward support/training_forward.cc)
target_link_libraries(training_forward PRIVATE octavo_orchestrator)

add_test(NAME units COMMAND octavo_tests)
add_test(NAME units_avx2 COMMAND octavo_tests --gtest_filter=*OpTest*:Conv*)
set_tests_properties(units_avx2 PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)

# The command line, judged from Python. scripts/test.sh makes the environment.
set(OCTAVO_PYTHON ${PROJECT_SOURCE_DIR}/.venv/bin/python CACHE FILEPATH "Has tests/requirements.txt")
function(octavo_pytest name)
  add_test(NAME ${name} COMMAND ${OCTAVO_PYTHON} -m pytest -rs ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES LABELS python ENVIRONMENT OCTAVO_BIN=$<TARGET_FILE_DIR:octavo>)
endfunction()
file(GLOB scripts CONFIGURE_DEPENDS cli/test_*.py)
foreach(script ${scripts})
  cmake_path(GET script STEM name)
  octavo_pytest(${name} ${script})
endforeach()
octavo_pytest(exactness_avx2 -m exactness)
set_property(TEST exactness_avx2 APPEND PROPERTY ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)
