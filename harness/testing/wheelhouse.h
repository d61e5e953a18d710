#pragma once

#include "testing/sandbox.h"

namespace crashrate {

/// A sandbox whose pip sees only the wheels that the test makes, and whose cache is its own.
class Wheelhouse : public Sandbox {
 protected:
  Wheelhouse() {
    fs::create_directory(wheels_.path() / "cache");
    set_variable("CRASHRATE_CACHE", wheels_.path() / "cache");
    set_variable("PIP_NO_INDEX", "1");
    set_variable("UV_OFFLINE", "1");
    set_variable("UV_FIND_LINKS", wheels_.path());
    set_variable("PIP_FIND_LINKS", wheels_.path());
    // Not every system's python3 has pip, and installing it takes seconds.
    execute({"python3", "-c", R"(import importlib.util, pathlib, sys, venv
pip = importlib.util.find_spec("pip")
venv.create(sys.argv[1], with_pip=not pip, symlinks=True)
if pip: (next(pathlib.Path(sys.argv[1]).glob("lib/*/site-packages")) / "pip").symlink_to(pathlib.Path(pip.origin).parent)
)",
             wheels_.path() / "tools"});
    set_variable("PATH", (wheels_.path() / "tools/bin:").string() + os::variable("PATH"));
  }

  void wheel(const std::string& name, const std::string& version, const Variables& files,
             const std::string& needs = "") const {
    const std::string release = name + "-" + version;
    const fs::path root = "sources/" + release;
    const fs::path info = root / (release + ".dist-info");
    for (const auto& [file, bytes] : files) write(root / name / file, bytes);
    write(info / "METADATA", fmt::format("Metadata-Version: 2.1\nName: {}\nVersion: {}\n{}{}\n", name,
                                         version, needs.empty() ? "" : "Requires-Dist: ", needs));
    write(info / "WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
    std::string record;
    for (const auto& [file, bytes] : files) record += fmt::format("{}/{},,\n", name, file);
    write(info / "RECORD", record);
    execute({"python3", "-m", "zipfile", "-c", wheels_.path() / (release + "-py3-none-any.whl"), root / name,
             info});
  }

  [[nodiscard]] std::size_t cached() const {
    return crashrate({"cache", "--json", "-"}).json().at("environments").size();
  }

  static constexpr const char* segfault = "import ctypes; ctypes.string_at(0)";

 private:
  os::TemporaryFolder wheels_;
};

}  // namespace crashrate
