# Writes the notices of the libraries that are linked into the program, and sets `notices` to the file.
# The system's packages hold the text for the very versions that were linked.

set(notices "")
find_program(DPKG_QUERY dpkg-query)
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.a OUTPUT_VARIABLE runtime
                OUTPUT_STRIP_TRAILING_WHITESPACE)
# A build for another processor takes most of its libraries from that system's files, and the rest from this one's.
set(packages "")
foreach(file IN LISTS CRASHRATE_LINKED runtime)
  file(REAL_PATH ${file} file)
  set(root "")
  if(CMAKE_SYSROOT)
    cmake_path(IS_PREFIX CMAKE_SYSROOT ${file} is_of_sysroot)
    if(is_of_sysroot)
      set(root ${CMAKE_SYSROOT})
      string(REPLACE ${root} "" file ${file})
    endif()
  endif()
  execute_process(COMMAND ${DPKG_QUERY} --admindir=${root}/var/lib/dpkg --search ${file} OUTPUT_VARIABLE owner ERROR_QUIET)
  if(NOT owner MATCHES "^([^:]+):")
    message(WARNING "No Debian package holds ${file}, so this build has no licence notices. Do not pass it on.")
    return()
  endif()
  list(APPEND packages ${CMAKE_MATCH_1})
  set(root_of_${CMAKE_MATCH_1} ${root})
endforeach()
list(REMOVE_DUPLICATES packages)

set(text "crashrate includes the libraries below, unchanged. `apt-get source NAME=VERSION` fetches the source of
each. To use another version of one, as the LGPL allows, install it and build crashrate from its source.
")
function(add_notice title file)
  if(NOT EXISTS ${file})
    message(FATAL_ERROR "${file} is missing, and the packages must carry it; install ${title} again")
  endif()
  file(READ ${file} notice)
  set(text "${text}\n======== ${title}\n\n${notice}" PARENT_SCOPE)
endfunction()

foreach(package IN LISTS packages)
  set(root ${root_of_${package}})
  execute_process(COMMAND ${DPKG_QUERY} --admindir=${root}/var/lib/dpkg --show
                          "--showformat=\${source:Package}=\${source:Version}" ${package} OUTPUT_VARIABLE source)
  add_notice("${package}, from ${source}" ${root}/usr/share/doc/${package}/copyright)
endforeach()
# Those files refer to these.
foreach(licence Apache-2.0 GPL-2 GPL-3 LGPL-2 LGPL-2.1 LGPL-3)
  add_notice(${licence} /usr/share/common-licenses/${licence})
endforeach()

set(notices ${PROJECT_BINARY_DIR}/THIRD-PARTY-NOTICES)
file(WRITE ${notices} "${text}")
