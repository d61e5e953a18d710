find_package(GTest REQUIRED)
find_package(benchmark REQUIRED)
crashrate_libraries(rapidcheck rapidcheck.h librapidcheck-dev rapidcheck)
crashrate_require_packages()

add_subdirectory(victims)

file(GLOB_RECURSE tests CONFIGURE_DEPENDS ../*_test.cpp)
file(GLOB_RECURSE benchmarks CONFIGURE_DEPENDS ../*_benchmark.cpp)

add_executable(crashrate_tests main.cpp sandbox.cpp scenes.cpp ${tests})
target_link_libraries(crashrate_tests PRIVATE crashrate_cli GTest::gmock dep::json dep::rapidcheck)
target_compile_options(crashrate_tests PRIVATE -O0)
set_target_properties(crashrate_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 18)
add_dependencies(crashrate_tests crashrate victims)

add_executable(crashrate_benchmarks ${benchmarks})
target_link_libraries(crashrate_benchmarks PRIVATE crashrate_cli benchmark::benchmark_main)
target_compile_options(crashrate_benchmarks PRIVATE $<$<CONFIG:Debug>:-O0>)

# Only ci/fuzz links this. It is always compiled, so that it keeps up with the code.
add_library(crashrate_fuzz_targets OBJECT parsers_fuzzer.cpp)
target_link_libraries(crashrate_fuzz_targets PUBLIC crashrate_cli)
add_executable(crashrate_fuzzer EXCLUDE_FROM_ALL)
target_link_libraries(crashrate_fuzzer PRIVATE crashrate_fuzz_targets -fsanitize=fuzzer)

set_target_properties(crashrate_tests crashrate_benchmarks crashrate_fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                      ${PROJECT_BINARY_DIR}/bin)

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/victims/snapshots)
file(GLOB snapshots CONFIGURE_DEPENDS ../explain/snapshots/*.json)
foreach(snapshot IN LISTS snapshots)
  configure_file(${snapshot} ${PROJECT_BINARY_DIR}/victims/snapshots/ COPYONLY)
endforeach()
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/victims/logs)
file(GLOB logs CONFIGURE_DEPENDS ../logs/samples/*.log)
foreach(log IN LISTS logs)
  configure_file(${log} ${PROJECT_BINARY_DIR}/victims/logs/ COPYONLY)
endforeach()
# Every later release must open these.
file(GLOB released CONFIGURE_DEPENDS ../store/*.sql ../evidence/*.zip)
foreach(file IN LISTS released)
  configure_file(${file} ${PROJECT_BINARY_DIR}/victims/ COPYONLY)
endforeach()
configure_file(victims/ranks_job.py ${PROJECT_BINARY_DIR}/victims/ COPYONLY)
configure_file(${PROJECT_SOURCE_DIR}/ci/nightly ${PROJECT_BINARY_DIR}/bin/crashrate-nightly COPYONLY)
configure_file(${PROJECT_SOURCE_DIR}/ci/github-actions.yml ${PROJECT_BINARY_DIR}/victims/ COPYONLY)
foreach(module pytest_crashrate crashrate_tests)
  configure_file(../python/${module}.py ${PROJECT_BINARY_DIR}/victims/python/${module}.py COPYONLY)
endforeach()

include(GoogleTest)
gtest_discover_tests(crashrate_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 900)
