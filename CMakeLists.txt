cmake_minimum_required(VERSION 3.25)
project(crashrate VERSION 0.2.0 LANGUAGES C CXX)

option(CRASHRATE_TESTS "Build the tests and benchmarks" OFF)
option(CRASHRATE_SANITIZE "Build the harness with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(CRASHRATE_WERROR "Treat warnings as errors" OFF)
option(CRASHRATE_REPROS "Compile the repros too, for the linter" OFF)
option(CRASHRATE_STATIC "Link every library but glibc statically" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()
# -O3 only lengthens the build: a trial's time goes to the kernel.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
# Most of the time of a build goes into library headers, so compiling each folder as one unit is far quicker.
option(CMAKE_UNITY_BUILD "Compile each library as one unit" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${CRASHRATE_WERROR})
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # g++ 12 sees overlapping copies in ordinary std::string code.
  add_compile_options(-Wno-restrict)
elseif(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # g++ 13, when it optimises, sees an overflow in the first push_back to a std::vector.
  add_compile_options(-Wno-stringop-overflow)
endif()

if(CRASHRATE_TESTS)
  enable_testing()
endif()
add_subdirectory(harness)
if(CRASHRATE_REPROS)
  add_subdirectory(repros)
endif()
include(harness/cmake/install.cmake)
