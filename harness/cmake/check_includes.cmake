# Script mode: fails if one of the FILES includes a header of the project from outside the ALLOWED folders.
cmake_minimum_required(VERSION 3.25)

list(JOIN ALLOWED "|" folders)
foreach(file IN LISTS FILES)
  file(STRINGS ${file} includes REGEX "^#include \"")
  list(FILTER includes EXCLUDE REGEX "\"(${folders})/")
  if(includes)
    message(FATAL_ERROR "${file} has ${includes}, but its folder's USES in harness/CMakeLists.txt lacks that one")
  endif()
endforeach()
file(TOUCH ${OUTPUT})
