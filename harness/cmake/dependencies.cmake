# Every dependency is header-only or a static archive, so that the program can be copied alone.
# With CRASHRATE_STATIC off, shared libraries take the place of the archives.

function(crashrate_headers name header package)
  find_path(${name}_INCLUDE_DIR ${header})
  if(NOT ${name}_INCLUDE_DIR)
    set_property(GLOBAL APPEND PROPERTY crashrate_missing ${package})
  endif()
  set_property(GLOBAL APPEND PROPERTY crashrate_linked ${${name}_INCLUDE_DIR}/${header})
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
      set(its_package ${package})
      if(DEFINED package_of_${library})
        set(its_package ${package_of_${library}})
      endif()
      set_property(GLOBAL APPEND PROPERTY crashrate_missing ${its_package})
    endif()
    set_property(GLOBAL APPEND PROPERTY crashrate_linked ${${file}_PATH})
    target_link_libraries(dep::${name} INTERFACE ${${file}_PATH})
  endforeach()
endfunction()

# Names all that is missing at once: under pip, each try is a fresh start.
function(crashrate_require_packages)
  get_property(missing GLOBAL PROPERTY crashrate_missing)
  if(missing)
    list(REMOVE_DUPLICATES missing)
    list(JOIN missing " " missing)
    message(FATAL_ERROR "crashrate needs system packages to build. On Debian or Ubuntu:\n"
                        "  sudo apt-get install ${missing}\n"
                        "Elsewhere, install the wheel or see docs/installing.md.")
  endif()
endfunction()

set(package_of_nettle nettle-dev)
set(package_of_zstd libzstd-dev)
set(package_of_lzma liblzma-dev)
set(package_of_bz2 libbz2-dev)
set(package_of_z zlib1g-dev)

crashrate_headers(boost boost/math/special_functions/beta.hpp libboost-dev)
crashrate_headers(cli11 CLI/CLI.hpp libcli11-dev)
crashrate_headers(fmt fmt/format.h libfmt-dev)
crashrate_headers(json nlohmann/json.hpp nlohmann-json3-dev)
crashrate_headers(toml toml++/toml.h libtomlplusplus-dev)
crashrate_libraries(archive archive.h libarchive-dev archive nettle zstd lzma bz2 z)
crashrate_libraries(dw elfutils/libdwfl.h libdw-dev dw elf zstd lzma bz2 z)
crashrate_libraries(nettle nettle/sha2.h nettle-dev nettle)
crashrate_libraries(re2 re2/re2.h libre2-dev re2)
crashrate_libraries(seccomp seccomp.h libseccomp-dev seccomp)
crashrate_libraries(sqlite sqlite3.h libsqlite3-dev sqlite3)
crashrate_libraries(xml pugixml.hpp libpugixml-dev pugixml)
crashrate_libraries(yaml yaml-cpp/yaml.h libyaml-cpp-dev yaml-cpp)

# Rust's names are part of signatures, so no build goes without their demangler. conda-forge has it only as an
# archive among GCC's own files.
find_library(IBERTY_PATH libiberty.a HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})
if(NOT IBERTY_PATH)
  set_property(GLOBAL APPEND PROPERTY crashrate_missing libiberty-dev)
endif()
set_property(GLOBAL APPEND PROPERTY crashrate_linked ${IBERTY_PATH})
add_library(dep::iberty INTERFACE IMPORTED GLOBAL)
target_link_libraries(dep::iberty INTERFACE ${IBERTY_PATH})
crashrate_require_packages()
get_property(CRASHRATE_LINKED GLOBAL PROPERTY crashrate_linked)
set(CRASHRATE_LINKED ${CRASHRATE_LINKED} PARENT_SCOPE)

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
