# Script mode: writes the FILES under ROOT, and the LIBRARIES, into OUTPUT, as the definition of shipped/shipped.h.

set(entries "")
function(embed name file)
  file(READ ${file} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  set(entries "${entries}      {\"${name}\", \"${escaped}\"sv},\n" PARENT_SCOPE)
endfunction()

foreach(name IN LISTS FILES)
  embed(${name} ${ROOT}/${name})
endforeach()
foreach(library IN LISTS LIBRARIES)
  cmake_path(GET library FILENAME name)
  embed(${name} ${library})
endforeach()

file(WRITE ${OUTPUT} "#include \"shipped/shipped.h\"

std::vector<crashrate::EmbeddedFile> crashrate::embedded_files() {
  using namespace std::string_view_literals;
  return {
${entries}  };
}
")
