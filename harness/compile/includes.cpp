#include "compile/includes.h"

#include <set>

#include "base/pattern.h"
#include "cases/settings.h"
#include "model/notebook.h"
#include "os/files.h"

namespace crashrate {
namespace {

void add_uses_of(const std::string& header, std::set<Use>& uses) {
  static const Pattern torch("^(ATen|c10|torch|caffe2)/");
  static const Pattern cuda(R"(^cuda(_[a-z0-9_]+)?\.h$|^(ATen|c10)/(cuda|cudnn)/)");
  static const Pattern cudnn("^cudnn|^ATen/cudnn/");
  static const Pattern cufft("^cufft");
  if (torch.found_in(header)) uses.insert(Use::torch);
  if (cuda.found_in(header)) uses.insert(Use::cuda);
  if (cudnn.found_in(header)) uses.insert(Use::cudnn);
  if (cufft.found_in(header)) uses.insert(Use::cufft);
}

}  // namespace

Includes scan_includes(const std::filesystem::path& source) {
  static const Pattern directive("^(\xEF\xBB\xBF)?\\s*#\\s*include\\s*([<\"])([^>\"]+)");
  std::vector files{source};
  std::set<Use> uses;
  for (std::size_t next = 0; next < files.size(); ++next) {
    for (const auto& line : split(os::read_file(files[next]), "\r\n")) {
      const auto found = directive.search(line);
      if (!found) continue;
      const auto beside = files[next].parent_path() / found->back();
      if (found->at(2) != "\"" || !os::is_file(beside)) {
        add_uses_of(found->back(), uses);
      } else if (const auto header = canonical(beside); std::ranges::count(files, header) == 0) {
        files.push_back(header);
      }
    }
  }
  return {files, {uses.begin(), uses.end()}};
}

std::vector<std::filesystem::path> sources_of(const Case& spec) {
  if (!spec.work.source.empty())
    return is_cpp_source(spec.work.source) ? scan_includes(spec.work.source).files
                                           : std::vector{spec.work.source};
  std::vector<std::filesystem::path> scripts;
  const auto folder = home_folder(spec);
  // A word may itself be a line for a shell.
  Words words = spec.work.command;
  for (const auto& word : spec.work.command) words = concat({words, split(word, " \t\n;&|")});
  for (const auto& word : words) {
    const auto file = folder / expand(word, {{"case_dir", folder}});
    const bool is_script =
        extension_of(word) == ".py" || extension_of(word) == ".sh" || os::starts_with_bytes(file, "#!");
    if (os::is_file(file) && is_script && os::try_open(file).is_open() &&
        std::ranges::count(scripts, file) == 0)
      scripts.push_back(file);
  }
  return scripts;
}

std::string source_text(const std::filesystem::path& file) {
  const std::string bytes = os::read_file(file);
  return is_notebook(file) ? notebook_of(code_cells(bytes)) : plain_text(bytes);
}

}  // namespace crashrate
