#include "workload/python.h"

#include "model/notebook.h"
#include "model/serial.h"
#include "os/files.h"
#include "os/variables.h"
#include "shipped/shipped.h"
#include "workload/script_parser.h"
#include "workload/server.h"

namespace crashrate {

namespace {

/// A kernel cannot start itself again with other variables. And a report sets seeds and paths in its
/// commands. A server's port is filled in only from outside.
bool stays_outside(const ReductionSite& site, const std::string& variable) {
  return is_notebook(site.spec.work.source) || contains(os::lookup(site.spec.work.env, variable), "{port}") ||
         (site.for_report && (contains(site.spec.work.pinned, variable) || variable.ends_with("PATH")));
}

}  // namespace

nlohmann::json ask_parser(const ReductionSite& site, const std::string& function,
                          const nlohmann::json& arguments) {
  if (!*site.parser)
    *site.parser =
        std::make_shared<ScriptParser>(without_server_host(site.launch()),
                                       Strings{"-S", shipped_root() / "harness/python/reduce_script.py"});
  return (*site.parser)->ask(function, arguments);
}

std::string written_out(const ReductionSite& site, const Case& spec, const Strings& path) {
  const Variables values = placeholders_of(spec);
  Workload work = spec.work;
  work.arguments = work.serving.client.empty() ? arguments_of(work) : Strings{};
  edit_texts(work, [&](std::string& text) {
    text = with_literal_paths(expand(with_case_folder(text, spec), values), spec);
  });
  std::erase_if(work.env, [&](const auto& variable) { return stays_outside(site, variable.first); });
  const bool has_cells = is_notebook(work.source);
  const std::string bytes = has_cells ? os::read_file(work.source) : "";
  return ask_parser(
      site, "written_out",
      {{"file", work.source},
       {"cells", has_cells ? nlohmann::json::array({code_cells(bytes), cells_that_may_raise(bytes)})
                           : nlohmann::json()},
       {"settings",
        {{"env", work.env},
         {"arguments", work.arguments},
         {"preload", work.preload},
         {"imports", work.imports},
         {"path", path}}}});
}

Case case_for_written(const ReductionSite& site, Case spec, const fs::path& file) {
  Workload& work = spec.work;
  std::erase_if(work.env, [&](const auto& variable) { return !stays_outside(site, variable.first); });
  work.source = file;
  work.imports = work.preload = {};
  if (!work.serving.client.empty()) return spec;
  work.arguments.clear();
  work.params.clear();
  return spec;
}

std::string python_with_imports(std::string source, const Strings& preload, const Strings& imports) {
  std::string first;
  if (!preload.empty()) first += "import ctypes\n";
  // A JSON string is also a Python one.
  for (const auto& library : preload)
    first += fmt::format("ctypes.CDLL({})\n", nlohmann::json(printable(library)).dump());
  for (const auto& module : imports) first += fmt::format("import {}\n", module);

  // Nothing may come before an import from __future__.
  std::size_t place = ("\n" + source).rfind("\nfrom __future__ import");
  // It goes on after a backslash, and within brackets.
  for (bool is_open = false;
       place < source.size() && (source[place] != '\n' || is_open || source[place - 1] == '\\'); ++place) {
    if (contains("()", source.substr(place, 1))) is_open = source[place] == '(';
  }
  place = std::min(place + 1, source.size());
  return source.insert(place, first.empty() || source.empty() ? first : first + "\n");
}

}  // namespace crashrate
