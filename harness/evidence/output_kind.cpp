#include "evidence/output_kind.h"

#include "base/error.h"
#include "base/pattern.h"
#include "evidence/bundle.h"
#include "os/files.h"
#include "os/variables.h"

namespace crashrate {
namespace {

bool is_of_kind(const fs::path& file, OutputKind kind) {
  static const Pattern json("\\A\\{\n  \"schema\": 1,\n  \"");
  static const Pattern junit(R"(\A(<\?xml[^>]*>)?\s*<testsuites?\b)");
  static const Pattern issue(R"(\A.{0,20}Suggested title: )");
  os::Fd source = os::try_open(file);
  const std::string bytes(os::read_available(source).substr(0, 4096));
  const std::string start = plain_text(bytes);
  switch (kind) {
    case OutputKind::json:
      return json.found_in(start);
    case OutputKind::junit:
      return junit.found_in(start);
    case OutputKind::summary:
      return extension_of(file) == ".md" || start.starts_with("## ") ||
             os::is_same_file(file, os::variable("GITHUB_STEP_SUMMARY"));
    case OutputKind::report:
      break;
  }
  // A zip starts with its first file, and a bundle's are in the order of their names.
  constexpr std::size_t place_of_first_name = 30;
  const bool is_bundle = bytes.starts_with("PK") && bytes.find(bundle::case_file) == place_of_first_name;
  return is_bundle || issue.found_in(start) || start.starts_with(doc::page_start);
}

}  // namespace

bool has_content(const fs::path& file) {
  return os::is_file(file) && os::size_of_file(file) > 0;
}

void require_writable(const fs::path& file) {
  if (file.filename().string().starts_with("store.db"))
    throw InputError("\"{}\" is the name of a store; choose another file", file.string());
  if (file.empty() || !os::can_write(file))
    throw InputError("cannot write \"{}\"; name a file in a folder that exists and is writable",
                     file.string());
}

void require_writable_folder(const fs::path& folder) {
  fs::path existing = folder;
  while (!exists(existing)) existing = existing.parent_path();
  if (!os::can_write(existing / "new file"))
    throw InputError("cannot write in the folder \"{}\"", folder.string());
}

void require_replaceable(const fs::path& file, OutputKind kind) {
  constexpr auto kinds =
      std::to_array({"JSON from crashrate", "JUnit XML", "Markdown", "a report from crashrate"});
  require_writable(file);
  if (has_content(file) && !is_of_kind(file, kind))
    throw InputError(
        "this would overwrite \"{}\", which is not {}; name another file to write, or remove that one",
        file.string(), kinds.at(static_cast<std::size_t>(kind)));
}

}  // namespace crashrate
