# crashrate compiles a repro on demand, against the environment under test. These targets only give the linter
# and editors a compile command for each.

find_package(Python3 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python3_EXECUTABLE} -c
          "import importlib.util as u; print(*u.find_spec('torch').submodule_search_locations, end='')"
  OUTPUT_VARIABLE torch_folder COMMAND_ERROR_IS_FATAL ANY)

add_library(repros OBJECT chunk_index_backward.cpp conv1x1_backward.cpp cufft_cache_race.cpp
                          cufft_plan_many.cpp thread_at_exit.cpp preload_host.c)
target_include_directories(repros SYSTEM PRIVATE ${torch_folder}/include)
set_target_properties(repros PROPERTIES UNITY_BUILD OFF)

find_package(CUDAToolkit QUIET)
find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(CUDAToolkit_FOUND AND CUDNN_INCLUDE_DIR)
  target_sources(repros PRIVATE conv1x1_cudnn.cpp cufft_direct.cpp)
  target_include_directories(repros SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
else()
  message(STATUS "Leaving out the repros that call cuDNN and cuFFT directly: no CUDA toolkit with cuDNN")
endif()
