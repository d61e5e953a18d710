# Script mode: fails if one of the FILES includes a header of the project from outside the ALLOWED folders, or
# writes a file in a layer whose output must go through evidence/outbox.cpp.
cmake_minimum_required(VERSION 3.25)

list(JOIN ALLOWED "|" folders)
foreach(file IN LISTS FILES)
  file(STRINGS ${file} includes REGEX "^#include \"")
  list(FILTER includes EXCLUDE REGEX "\"(${folders})/")
  if(includes)
    message(FATAL_ERROR "${file} has ${includes}, but its folder's USES in harness/CMakeLists.txt lacks that one")
  endif()
  file(STRINGS ${file} writes REGEX "(write|publish|append|replace|copy)_file\\(|ofstream|fopen\\(")
  # Unpacking a bundle for a replay sends nothing out.
  if(writes AND file MATCHES "/harness/(cli|doctor|evidence|report|workflows)/" AND NOT file MATCHES "/(outbox|bundle_reader|own_build).cpp$")
    message(FATAL_ERROR "${file} writes a file. Add that output to evidence/outbox.h, which masks it")
  endif()
endforeach()
file(TOUCH ${OUTPUT})
