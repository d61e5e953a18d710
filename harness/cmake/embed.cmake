# Script mode: writes the FILES under ROOT into OUTPUT, as the definition of cases/shipped.h.

set(entries "")
foreach(name IN LISTS FILES)
  file(READ ${ROOT}/${name} hex HEX)
  
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND entries "      {\"${name}\", \"${escaped}\"sv},\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"cases/shipped.h\"

std::vector<crashrate::EmbeddedFile> crashrate::embedded_files() {
  using namespace std::string_view_literals;
  return {
${entries}  };
}
")
