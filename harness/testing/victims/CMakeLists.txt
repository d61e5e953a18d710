# Programs and libraries that really misbehave. They are never sanitized or optimised.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/victims)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/victims)
set(CMAKE_UNITY_BUILD OFF)
add_compile_options(-O0 -g)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # Return addresses are then signed, as in newer distributions.
  add_compile_options(-mbranch-protection=standard)
endif()

add_executable(victim victim.cpp races.cpp)
target_link_libraries(victim PRIVATE pthread ${CMAKE_DL_LIBS})

add_executable(mistakes mistakes.cpp races.cpp)
target_compile_options(mistakes PRIVATE -fopenmp)
target_link_options(mistakes PRIVATE -fopenmp)
add_executable(handover handover.cpp races.cpp)
add_library(python_user SHARED python_user.cpp races.cpp)

# Two releases of one library, whose code lies at different offsets, and a stripped copy.
foreach(release 1 2)
  add_library(fragile${release} SHARED fragile.cpp)
  target_compile_definitions(fragile${release} PRIVATE RELEASE=${release})
endforeach()
add_library(fragile_stripped SHARED fragile.cpp)
target_compile_definitions(fragile_stripped PRIVATE RELEASE=1)
target_link_options(fragile_stripped PRIVATE -s)

add_library(announce SHARED announce.cpp)
add_executable(without_landlock without_landlock.cpp)

add_library(fake_driver SHARED fake_driver.cpp fake_launches.cpp fake_dump.cpp)
target_link_options(fake_driver PRIVATE LINKER:-Bsymbolic)
set_target_properties(fake_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/victims/driver)
add_library(fake_streams SHARED fake_driver.cpp fake_streams.cpp)
set_target_properties(fake_streams PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/victims/streams)
add_library(own_loader SHARED own_loader.cpp)
add_executable(launcher launcher.cpp)
add_library(launcher_library SHARED launcher.cpp)
target_link_libraries(launcher_library PRIVATE fake_driver)
target_link_options(launcher_library PRIVATE LINKER:-z,now,-z,relro)
target_link_libraries(launcher PRIVATE fake_driver)

add_executable(suite suite.cpp)
target_link_libraries(suite PRIVATE GTest::gtest_main)

add_custom_target(victims DEPENDS suite victim mistakes handover python_user fragile1 fragile2 fragile_stripped announce fake_driver
                  without_landlock launcher launcher_library own_loader fake_streams)
