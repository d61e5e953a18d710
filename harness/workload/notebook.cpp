#include "model/notebook.h"

#include "os/files.h"
#include "shipped/shipped.h"
#include "workload/python.h"

namespace crashrate {
namespace {

/// A notebook, whose cells run in a real kernel of the environment.
class NotebookKind final : public PythonKind {
 public:
  Strings extensions() const override { return {".ipynb"}; }

  void check_source(const fs::path& file) const override {
    try {
      if (code_cells(os::read_file(file)).empty()) throw InputError("it has no code cell");
    } catch (const InputError& error) {
      throw InputError("{}: {}", file.string(), error.what());
    }
  }

  void check_settings(const Case& spec) const override {
    if (!arguments_of(spec.work).empty() || !spec.work.input.empty())
      throw InputError("{}: a notebook takes no arguments, parameters or input; pass a value with --env",
                       label(spec));
  }

  Starter starter(const Case& spec, const Host& host) const override {
    Strings words = concat({{python_of(host.environment), shipped_root() / "harness/python/run_notebook.py",
                             source_to_run(spec)},
                            host.preload});
    require_modules(host.environment, {"ipykernel"}, canonical(spec.work.source).parent_path());
    return {[command = std::move(words)](const Notify&) { return command; }};
  }

  Strings modules(const Workload& /*work*/) const override { return {"ipykernel", "nbclient"}; }
  ManualSteps by_hand(const Arm& /*arm*/, const Workload& work) const override {
    return {{"jupyter", "execute", work.source}};
  }
};

}  // namespace

std::unique_ptr<WorkloadKind> notebook_kind() {
  return std::make_unique<NotebookKind>();
}

}  // namespace crashrate
