# Programs and libraries that really misbehave. They are never sanitized or optimised.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/victims)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/victims)
set(CMAKE_UNITY_BUILD OFF)
add_compile_options(-O0 -g)

add_executable(victim victim.cpp)
target_link_libraries(victim PRIVATE pthread)

add_library(announce SHARED announce.cpp)

add_library(fake_driver SHARED fake_driver.cpp)
set_target_properties(fake_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/victims/driver)

add_custom_target(victims DEPENDS victim announce fake_driver)
