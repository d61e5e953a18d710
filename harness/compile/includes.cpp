#include "compile/includes.h"

#include <set>

#include "base/pattern.h"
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

std::string heavy_includes_in(const std::string& text) {
  static const Pattern harmless(R"(^\s*(#\s*(define\s.*[^\\]|include\s*<(.+)>\s*))?$)");
  std::string heavy;
  std::string macros;
  for (const auto& line : split(text, "\n")) {
    const auto found = harmless.search(line);
    if (!found) break;
    std::set<Use> uses;
    add_uses_of(found->back(), uses);
    if (found->at(2).starts_with("define")) macros += line + "\n";
    if (!uses.empty()) heavy += std::exchange(macros, "") + line + "\n";
  }
  return heavy;
}

Includes scan_includes(const Workload& work) {
  const fs::path& source = work.source;
  static const Pattern directive("^(\xEF\xBB\xBF)?\\s*#\\s*include\\s*([<\"])([^>\"]+)");
  std::vector files{source};
  std::set met{source};
  std::set<Use> uses;
  for (std::size_t next = 0; next < files.size(); ++next) {
    for (const auto& line : split(os::read_file(files[next]), "\r\n")) {
      const auto found = directive.search(line);
      if (!found) continue;
      const auto beside = (next == 0 ? work.source_place() : files[next]).parent_path() / found->back();
      if (found->at(2) != "\"" || !os::is_file(beside)) {
        add_uses_of(found->back(), uses);
      } else if (const auto header = canonical(beside); met.insert(header).second) {
        files.push_back(header);
      }
    }
  }
  return {files, {uses.begin(), uses.end()}};
}

}  // namespace crashrate
