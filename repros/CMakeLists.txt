# crashrate compiles a repro on demand, against the environment under test. This target is only for the
# compiler's warnings and the linter.

find_package(Python3 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python3_EXECUTABLE} -c
          "import importlib.util as u; print(*u.find_spec('torch').submodule_search_locations, end='')"
  OUTPUT_VARIABLE torch_folder COMMAND_ERROR_IS_FATAL ANY)

# Reading libtorch's headers takes nearly all of the time, so those that use it share one unit, each in a namespace.
set(unit "")
foreach(name chunk_index_backward conv1x1_backward cufft_cache_race cufft_plan_many thread_at_exit)
  file(STRINGS ${name}.cpp includes REGEX "^#include")
  list(APPEND headers ${includes})
  string(APPEND unit "namespace ${name} {\n#include \"${name}.cpp\"\n}\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name}.cpp)
endforeach()
list(REMOVE_DUPLICATES headers)
list(JOIN headers "\n" headers)
file(CONFIGURE OUTPUT with_torch.cpp CONTENT "${headers}\n${unit}")

add_library(repros OBJECT ${CMAKE_CURRENT_BINARY_DIR}/with_torch.cpp preload_host.c)
target_include_directories(repros PRIVATE .)
target_include_directories(repros SYSTEM PRIVATE ${torch_folder}/include)
set_target_properties(repros PROPERTIES UNITY_BUILD OFF)

find_package(CUDAToolkit QUIET)
find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(CUDAToolkit_FOUND AND CUDNN_INCLUDE_DIR)
  target_sources(repros PRIVATE conv1x1_cudnn.cpp cufft_direct.cpp cufft_other_stream.cpp)
  target_include_directories(repros SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
else()
  message(STATUS "Leaving out the repros that call cuDNN and cuFFT directly: no CUDA toolkit with cuDNN")
endif()
