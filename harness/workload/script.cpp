#include "os/files.h"
#include "os/variables.h"
#include "shipped/shipped.h"
#include "workload/python.h"

namespace crashrate {
namespace {

/// A Python script, which runs under the environment's python3.
class ScriptKind final : public PythonKind {
 public:
  Strings extensions() const override { return {".py"}; }
  bool takes_imports() const override { return true; }

  void take_from_command(Case& spec) const override {
    const Strings command = spec.work.command;
    if (command.size() < 2 || !spec.file.empty() || extension_of(command[1]) != ".py" ||
        !os::is_file(command[1]) || !spec.work.params.empty() || !spec.work.preload.empty())
      return;
    const auto find = [](const std::string& name) {
      return os::find_program(name, os::current_variables()).value_or("").parent_path();
    };
    const bool is_default =
        command[0] == "python3" ||
        (command[0] == "python" && (!spec.software.environment.empty() || find("python") == find("python3")));
    const auto prefix = contains(command[0], "/bin/python") && spec.software.environment.empty()
                            ? prefix_holding(fs::absolute(command[0]))
                            : "";
    if (!is_default && prefix.empty()) return;
    if (!is_default) spec.software.environment = prefix;
    set_source(spec, fs::absolute(command[1]));
    spec.name = spec.work.source.stem();
    spec.work.arguments = {command.begin() + 2, command.end()};
  }

  Starter starter(const Case& spec, const Host& host) const override {
    Strings words{python_of(host.environment)};
    require_modules(host.environment, spec.work.imports, canonical(spec.work.source).parent_path());
    Strings first = host.preload;
    for (const auto& module : spec.work.imports) first.push_back("import:" + module);
    if (!first.empty()) words = concat({words, {shipped_root() / "repros/preload_host.py"}, first, {"--"}});
    words = concat({words, {source_to_run(spec)}, arguments_of(spec.work, placeholders_of(spec))});
    return {[words](const Notify&) { return words; }};
  }

  ManualSteps by_hand(const Arm& /*arm*/, const Workload& work) const override {
    return {concat({{"python3", work.source}, arguments_of(work)})};
  }
};

}  // namespace

std::unique_ptr<WorkloadKind> script_kind() {
  return std::make_unique<ScriptKind>();
}

}  // namespace crashrate
