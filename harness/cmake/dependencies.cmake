# Every dependency is header-only or a static archive, so that the program can be copied alone.
# With CRASHRATE_STATIC off, shared libraries take the place of the archives.

function(crashrate_headers name header package)
  find_path(${name}_INCLUDE_DIR ${header})
  if(NOT ${name}_INCLUDE_DIR)
    message(FATAL_ERROR "${header} is missing: install ${package}, or run ci/setup")
  endif()
  add_library(dep::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(dep::${name} INTERFACE ${${name}_INCLUDE_DIR})
endfunction()

function(crashrate_libraries name header package)
  crashrate_headers(${name} ${header} ${package})
  foreach(library IN LISTS ARGN)
    if(CRASHRATE_STATIC)
      set(file lib${library}.a)
    else()
      set(file lib${library}.so)
    endif()
    find_library(${file}_PATH ${file})
    if(NOT ${file}_PATH)
      message(FATAL_ERROR "${file}, which ${package} needs, is missing: run ci/setup, "
                          "or in a conda environment configure with -DCRASHRATE_STATIC=OFF")
    endif()
    target_link_libraries(dep::${name} INTERFACE ${${file}_PATH})
  endforeach()
endfunction()

crashrate_headers(boost boost/math/special_functions/beta.hpp libboost-dev)
crashrate_headers(cli11 CLI/CLI.hpp libcli11-dev)
crashrate_headers(fmt fmt/format.h libfmt-dev)
crashrate_headers(json nlohmann/json.hpp nlohmann-json3-dev)
crashrate_headers(toml toml++/toml.h libtomlplusplus-dev)
crashrate_libraries(archive archive.h libarchive-dev archive nettle zstd lzma bz2 z)
crashrate_libraries(dw elfutils/libdwfl.h libdw-dev dw elf zstd lzma bz2 z)
crashrate_libraries(nettle nettle/sha2.h nettle-dev nettle)
crashrate_libraries(sqlite sqlite3.h libsqlite3-dev sqlite3)
crashrate_libraries(xml pugixml.hpp libpugixml-dev pugixml)
crashrate_libraries(yaml yaml-cpp/yaml.h libyaml-cpp-dev yaml-cpp)

# conda-forge has no libiberty, and a build without it leaves Rust's names as they are.
if(CRASHRATE_STATIC)
  crashrate_libraries(iberty libiberty/demangle.h libiberty-dev iberty)
  target_compile_definitions(dep::iberty INTERFACE HAVE_IBERTY)
else()
  add_library(dep::iberty INTERFACE IMPORTED GLOBAL)
endif()

target_compile_definitions(dep::fmt INTERFACE FMT_HEADER_ONLY)
target_link_libraries(dep::sqlite INTERFACE m ${CMAKE_DL_LIBS})
# Before glibc 2.34, dlopen and threads are not in libc itself.
link_libraries(${CMAKE_DL_LIBS} pthread)
if(NOT CRASHRATE_STATIC)
  # Exceptions cross from libyaml-cpp.so into the program, so both must use one C++ runtime and one unwinder.
  # Named here, the shared ones come ahead of the archives that -static-libstdc++ and -static-libgcc add.
  target_link_libraries(dep::yaml INTERFACE stdc++ gcc_s)
  set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
endif()
