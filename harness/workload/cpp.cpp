#include <boost/algorithm/string/replace.hpp>

#include "compile/compile.h"
#include "compile/includes.h"
#include "os/variables.h"
#include "shipped/shipped.h"
#include "workload/cpp_statements.h"
#include "workload/kind.h"

namespace crashrate {
namespace {

std::string build_steps(const Arm& arm, const std::string& source) {
  const Variables& libraries = arm.conditions.built_with;
  std::string steps;
  std::string flags;
  if (libraries.contains("torch")) {
    steps +=
        "TORCH=$(python3 -c 'import os, torch; print(os.path.dirname(torch.__file__))')  # or libtorch's "
        "folder\n";
    flags +=
        " \\\n  -I\"$TORCH/include\" -I\"$TORCH/include/torch/csrc/api/include\" -L\"$TORCH/lib\" "
        "-Wl,-rpath,\"$TORCH/lib\""
        " \\\n  -Wl,--no-as-needed -ltorch -ltorch_cpu -lc10";
  }
  const bool has_nvcc = libraries.contains("nvcc");
  if (has_nvcc) {
    boost::replace_all(flags, "-Wl,", "-Xlinker ");
  } else if (libraries.contains("cuda")) {
    flags +=
        " \\\n  -I\"$CUDA_HOME/include\" -L\"$CUDA_HOME/lib64\" -Wl,-rpath,\"$CUDA_HOME/lib64\" -lcudart";
  }
  for (const char* name : {"cudnn", "cufft"})
    flags += libraries.contains(name) ? std::string(" -l") + name : "";
  return steps + fmt::format("{} {} -o repro{}\n", has_nvcc ? "nvcc" : "c++",
                             shell_join(concat({{source}, arm.details.build_flags})), flags);
}

/// A C++ source with a `main`, which is compiled against the environment under test.
class CppKind : public WorkloadKind {
 public:
  Strings extensions() const override { return {".cpp", ".cc", ".cxx"}; }

  void check_source(const fs::path& file) const override {
    if (file.extension() != extension_of(file) && file.extension() != ".CPP")
      throw InputError("compilers do not take {} for C++; rename it to end in {}", file.string(),
                       extensions().front());
  }

  std::vector<fs::path> sources(const Case& spec) const override { return scan_includes(spec.work).files; }
  std::vector<Use> uses(const Case& spec) const override {
    return spec.work.uses ? *spec.work.uses : scan_includes(spec.work).uses;
  }
  bool runs_python(const Case& /*spec*/) const override { return false; }
  bool is_compiled() const override { return true; }
  std::optional<Unit> unit() const override { return Unit::statements; }
  std::unique_ptr<Reducible> parts(const ReductionSite& site) const override { return cpp_statements(site); }

  Starter starter(const Case& spec, const Host& host) const override {
    const Variables& variables = host.environment.variables;
    const Compiler compiler = find_compiler(variables);
    const Sdk sdk = sdk_for(spec, host);
    const auto command = [spec, compiler, sdk, preload = host.preload](const Notify& notify) {
      const Product product = preload.empty() ? Product::program : Product::module;
      Strings own = concat({{compile(compiler, spec.work, sdk, product, notify)},
                            arguments_of(spec.work, placeholders_of(spec))});
      if (preload.empty()) return own;
      const fs::path loader = compile(compiler, {.source = shipped_root() / "repros/preload_host.c"}, {},
                                      Product::c_program, notify);
      return concat({{loader}, preload, {"--"}, own});
    };
    Starter starter{command, sdk.versions,
                    concat({language_flags(sdk),
                            split(os::lookup(variables, sdk.nvcc.empty() ? "CXXFLAGS" : "NVCCFLAGS"), " "),
                            split(os::lookup(variables, "LDFLAGS"), " ")})};
    starter.built_with["compiler"] = compiler.version;
    return starter;
  }

  ManualSteps by_hand(const Arm& arm, const Workload& work) const override {
    return {concat({{"./repro"}, arguments_of(work)}), build_steps(arm, work.source)};
  }

 private:
  [[nodiscard]] virtual Sdk sdk_for(const Case& spec, const Host& host) const {
    return find_sdk(uses(spec), host.environment, host.python);
  }
};

/// The same for nvcc.
class CudaKind final : public CppKind {
 public:
  Strings extensions() const override { return {".cu"}; }
  std::vector<Use> uses(const Case& spec) const override {
    std::vector<Use> all = CppKind::uses(spec);
    if (!contains(all, Use::cuda)) all.push_back(Use::cuda);
    return all;
  }

 private:
  Sdk sdk_for(const Case& spec, const Host& host) const override {
    return find_sdk_with_nvcc(uses(spec), host.environment, host.python, host.capability);
  }
};

}  // namespace

std::unique_ptr<WorkloadKind> cuda_kind() {
  return std::make_unique<CudaKind>();
}

std::unique_ptr<WorkloadKind> cpp_kind() {
  return std::make_unique<CppKind>();
}

}  // namespace crashrate
