include(cmake/dependencies.cmake)

add_compile_options(-ffunction-sections -fdata-sections)
add_compile_definitions(CRASHRATE_VERSION="${PROJECT_VERSION}")

add_library(crashrate_options INTERFACE)
target_link_options(crashrate_options INTERFACE -static-libstdc++ -static-libgcc LINKER:--gc-sections)
if(CRASHRATE_SANITIZE)
  # The four checks of every pointer nearly double the time of the build, and ASan sees most of what they would.
  # ci/fuzz has them all.
  set(sanitizers -fsanitize=address,undefined -fno-sanitize=null,alignment,vptr,pointer-overflow
                 -fno-sanitize-recover=all)
  target_compile_options(crashrate_options INTERFACE ${sanitizers})
  target_compile_definitions(crashrate_options INTERFACE _GLIBCXX_ASSERTIONS)
  target_link_options(crashrate_options INTERFACE ${sanitizers} -static-libasan -static-libubsan)
endif()

include_directories(.)

# One library per folder. USES lists the folders that it may include, which the build checks, and NEEDS the
# outside libraries.
function(crashrate_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;NEEDS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp ${name}/*.h)
  list(FILTER sources EXCLUDE REGEX "(_test|_benchmark|/main)\\.cpp$")
  add_custom_command(
    OUTPUT ${name}.checked
    COMMAND ${CMAKE_COMMAND} "-DFILES=${sources}" "-DALLOWED=${name};${arg_USES}" -DOUTPUT=${name}.checked
            -P ${CMAKE_CURRENT_SOURCE_DIR}/cmake/check_includes.cmake
    DEPENDS ${sources}
    COMMENT "Checking what ${name} includes"
    VERBATIM)
  list(TRANSFORM arg_USES PREPEND crashrate_)
  list(TRANSFORM arg_NEEDS PREPEND dep::)
  add_library(crashrate_${name} STATIC ${sources} ${name}.checked)
  target_link_libraries(crashrate_${name} PUBLIC crashrate_options dep::fmt PRIVATE ${arg_USES} ${arg_NEEDS})
endfunction()

# Layer 1
crashrate_library(base NEEDS boost nettle re2)
crashrate_library(stats NEEDS boost)
crashrate_library(os NEEDS archive seccomp)
# Layer 2
crashrate_library(model USES base NEEDS boost json)
crashrate_library(document USES base)
crashrate_library(shipped USES base os)
crashrate_library(explain USES base model NEEDS boost xml)
# Layer 3
crashrate_library(inspect USES base model os explain NEEDS boost dw iberty json)
crashrate_library(snapshot USES base model os explain inspect runtime NEEDS boost dw json)
crashrate_library(logs USES base model os explain)
crashrate_library(store USES base model os explain NEEDS boost json sqlite)
crashrate_library(environments USES base model os NEEDS archive boost json toml yaml)
crashrate_library(compile USES base model os environments NEEDS boost)
crashrate_library(fence USES base model os NEEDS boost)
crashrate_library(privacy USES base model os NEEDS boost json)
# Layer 4
crashrate_library(workload USES base model os compile environments explain inspect shipped NEEDS boost json)
crashrate_library(operators USES base model os explain shipped workload NEEDS boost json)
crashrate_library(cases USES base model os shipped workload NEEDS boost json toml)
crashrate_library(prepare USES base model os environments execute fence inspect privacy shipped workload NEEDS boost json)
crashrate_library(supervise USES base model os explain fence inspect logs privacy snapshot NEEDS boost)
crashrate_library(execute USES base model os inspect supervise NEEDS boost)
crashrate_library(watch USES base model os explain logs runtime snapshot supervise)
crashrate_library(report USES base model stats document explain NEEDS boost json xml)
# Layer 5
crashrate_library(campaign USES base model os stats execute explain inspect prepare store)
crashrate_library(doctor USES base model os document environments inspect prepare report NEEDS json)
crashrate_library(searches USES base model os stats campaign cases document environments explain operators prepare report
                  runtime shipped store workload NEEDS boost json)
crashrate_library(evidence USES base model os stats document environments explain privacy report searches shipped store
                  workload NEEDS archive boost json)
# Layer 6
crashrate_library(workflows USES base model os stats campaign environments evidence explain fence inspect logs prepare
                  privacy report searches shipped snapshot store watch workload NEEDS boost json)
# Layer 7
crashrate_library(cli USES base model os stats campaign cases doctor document environments evidence execute fence inspect
                  prepare privacy report searches shipped store workflows workload NEEDS boost cli11 json)

# No trial waits for these, and optimising them would take much of the build's time.
foreach(name cases environments compile prepare doctor document report searches evidence workload operators workflows cli)
  target_compile_options(crashrate_${name} PRIVATE $<$<CONFIG:Release>:-Og>)
endforeach()

# Trials preload or run these, so they have no sanitizer and need only libc.
file(GLOB recorder CONFIGURE_DEPENDS runtime/recorder/*.c)
add_library(crashrate_provoker MODULE runtime/provoker.c)
add_library(crashrate_recorder MODULE ${recorder})
file(GLOB watcher CONFIGURE_DEPENDS runtime/watcher/*.c)
add_library(crashrate_watcher MODULE ${watcher})
add_executable(crashrate_server_host runtime/server_host.c)
foreach(name crashrate_recorder crashrate_watcher crashrate_server_host)
  target_compile_definitions(${name} PRIVATE _GNU_SOURCE)
  set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET hidden UNITY_BUILD ON)
endforeach()
# It defines the functions that fortifying would replace, and its stacks for signals must stay untouched.
target_compile_options(crashrate_watcher PRIVATE -U_FORTIFY_SOURCE -fno-stack-clash-protection)
foreach(name crashrate_provoker crashrate_recorder crashrate_watcher crashrate_server_host)
  target_compile_options(${name} PRIVATE -O2 -g0)
  target_link_options(${name} PRIVATE LINKER:-z,now LINKER:-z,noseparate-code)
endforeach()
add_library(crashrate_runtime INTERFACE)

file(GLOB_RECURSE shipped CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     ${PROJECT_SOURCE_DIR}/cases/* ${PROJECT_SOURCE_DIR}/repros/* python/*.py runtime/provoker.c)
list(FILTER shipped EXCLUDE REGEX "CMakeLists.txt|__pycache__|pytest_crashrate|/\\.")
list(TRANSFORM shipped PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE shipped_paths)
add_custom_command(
  OUTPUT embedded.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${shipped}" -DOUTPUT=embedded.cpp
          "-DLIBRARIES=$<TARGET_FILE:crashrate_provoker>;$<TARGET_FILE:crashrate_recorder>;$<TARGET_FILE:crashrate_watcher>;$<TARGET_FILE:crashrate_server_host>"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${shipped_paths} cmake/embed.cmake crashrate_provoker crashrate_recorder crashrate_watcher crashrate_server_host
  VERBATIM)
target_sources(crashrate_shipped PRIVATE embedded.cpp)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_OPTIONS -Wno-overlength-strings)

add_executable(crashrate cli/main.cpp)
# Commands register themselves, so nothing else refers to them.
target_link_libraries(crashrate PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,crashrate_cli>)
set_target_properties(crashrate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(CRASHRATE_TESTS)
  add_subdirectory(testing)
endif()
