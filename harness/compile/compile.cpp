#include "compile/compile.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>

#include "base/error.h"
#include "os/cache.h"
#include "os/command.h"
#include "os/scratch.h"

namespace crashrate {
namespace {

void append(Strings& words, const Strings& more) {
  words.insert(words.end(), more.begin(), more.end());
}

/// The prerequisites in a make rule, as -MD writes it.
Strings prerequisites_in(std::string rule) {
  using boost::replace_all;
  constexpr auto kept_space = "\x01";
  replace_all(rule, "\\\n", " ");
  replace_all(rule, "\\ ", kept_space);
  replace_all(rule, "\\#", "#");
  replace_all(rule, "$$", "$");
  Strings files = split(rule.substr(rule.find(':') + 1), " \n");
  for (auto& file : files) replace_all(file, kept_space, " ");
  return files;
}

std::string fingerprint_of_files(const Strings& files) {
  Strings contents;
  for (const auto& file : files) contents.push_back(os::try_read_file(file).value_or("missing " + file));
  return fingerprint(contents);
}

/// The libraries and objects that the command names, by path or by -L and -l.
std::vector<fs::path> linked_files(const Strings& command) {
  std::vector<fs::path> files;
  for (const auto& word : command) {
    if (os::is_file(word)) files.emplace_back(word);
    for (const auto& folder : word.starts_with("-l") ? command : Strings{}) {
      if (folder.starts_with("-L"))
        std::ranges::copy(os::glob(folder.substr(2), "lib" + word.substr(2) + ".{a,so}"),
                          std::back_inserter(files));
    }
  }
  return files;
}

std::string first_lines(const std::string& text, std::size_t most) {
  Strings lines = split(text, "\n");
  if (lines.size() > most) {
    lines[most] = fmt::format("[{} more lines]", lines.size() - most);
    lines.resize(most + 1);
  }
  return join(lines, "\n");
}

std::string against(const Sdk& sdk) {
  Strings parts;
  for (const auto& [name, version] : sdk.versions) add_to(parts, "{} {}", name, version);
  return parts.empty() ? "" : fmt::format(" against {}", fmt::join(parts, ", "));
}

}  // namespace

Compiler find_compiler(const Variables& variables) {
  Compiler compiler{.command = split(os::lookup(variables, "CXX"), " "), .variables = variables};
  compiler.variables.erase("LD_PRELOAD");
  for (const char* name : {"c++", "g++", "clang++"}) {
    if (compiler.command.empty() && os::find_program(name, variables)) compiler.command = {name};
  }
  if (compiler.command.empty())
    throw Unavailable("no C++ compiler is on the PATH; install g++, or set CXX to one");
  Strings asked = compiler.command;
  asked.emplace_back("--version");
  const auto answer = os::run_command({asked, compiler.variables});
  if (!answer.succeeded())
    throw Unavailable("the C++ compiler does not work ({}); install g++, or set CXX to one", answer.failure);
  compiler.version = answer.out.substr(0, answer.out.find('\n'));
  return compiler;
}

Strings language_flags(const Sdk& sdk) {
  // An optimiser may remove or change the very undefined behaviour that a repro is written to show.
  Strings flags{fmt::format("-std=c++{}", sdk.standard), "-O0"};
  append(flags, sdk.nvcc.empty() ? Strings{"-g1", "-pthread"} : Strings{"-g", "-lineinfo"});
  if (sdk.architecture != 0) add_to(flags, "-arch=sm_{}", sdk.architecture);
  return concat({flags, sdk.defines});
}

namespace {

/// One source, on its way to a program.
class Compilation {
 public:
  Compilation(const Compiler& compiler, const Workload& work, const Sdk& sdk, Product product)
      : compiler_(compiler), work_(work), sdk_(sdk), product_(product) {}

  fs::path build(const Notify& notify) const {
    // Under each set of settings, `inputs` lists the files that its last build read, and builds are named by
    // what those held. So a build is never replaced while another harness runs it.
    const fs::path entry = "builds" / fs::path(fingerprint(settings()));
    const fs::path inputs = folder(entry) / "inputs";
    const std::string name = work_.source.stem().string() + (product_ == Product::module ? ".so" : "");
    const auto build_for = [](const fs::path& rule) {
      return fingerprint_of_files(prerequisites_in(os::read_file(rule)));
    };
    if (os::is_file(inputs)) {
      if (fs::path built = inputs.parent_path() / build_for(inputs) / name; os::is_file(built)) return built;
    }

    // A candidate that was compiled ahead would otherwise fail twice.
    const fs::path was_tried = inputs.parent_path() / "tried";
    if (os::is_file(was_tried)) throw CompileError("{} does not compile", work_.source.string());
    if (!work_.draft.folder.empty()) os::write_file(was_tried, "");

    if (product_ != Product::c_program && work_.draft.folder.empty())
      notify(fmt::format("compiling {}{}", work_.source.filename().string(), against(sdk_)));
    const os::ScratchFolder scratch(inputs.parent_path());
    const fs::path rule = scratch.path() / "rule.d";
    const fs::path object = scratch.path() / "object.o";
    const Strings first =
        concat({translation(), precompiled(), {work_.source, "-MD", "-MT", "build", "-MF", rule}});
    const Strings last = concat({link_flags(), {"-o", scratch.path() / name}});
    // nvcc cannot link to a library by its path.
    const std::string messages =
        run(concat({first, sdk_.nvcc.empty() ? last : Strings{"-c", "-o", object}}), scratch.path());
    if (!sdk_.nvcc.empty())
      run(concat({compiler_.command, {"-pthread"}, host_flags(), {object}, last}), scratch.path());
    const fs::path done = folder(entry / build_for(rule));
    os::write_file(done / (name + messages_extension), messages);
    fs::rename(scratch.path() / name, done / name);
    fs::rename(rule, inputs);
    return done / name;
  }

 private:
  [[nodiscard]] Strings flags_in(const char* variable) const {
    return product_ == Product::c_program ? Strings{} : split(os::lookup(compiler_.variables, variable), " ");
  }

  /// For the host's compiler.
  [[nodiscard]] Strings host_flags() const {
    Strings flags = product_ == Product::module ? Strings{"-fPIC"} : Strings{};
    if (work_.draft.is_checked)
      append(flags, {"-O1", "-Wall", "-Wextra", "-fsanitize=address", "-fsanitize=undefined"});
    return concat({flags, flags_in("CXXFLAGS")});
  }

  /// The start of the command that reads the source.
  [[nodiscard]] Strings translation() const {
    if (product_ == Product::c_program) return concat({compiler_.command, {"-x", "c"}});
    const bool is_cuda = !sdk_.nvcc.empty();
    Strings words = is_cuda ? Strings{sdk_.nvcc, "-ccbin", compiler_.command.back()} : compiler_.command;
    append(words, language_flags(sdk_));
    for (const auto& one : sdk_.include_folders) append(words, {"-isystem", one});
    for (const auto& flag : host_flags()) {
      const bool is_hosts =
          is_cuda && !flag.starts_with("-D") && !flag.starts_with("-I") && !flag.starts_with("-std");
      words.push_back((is_hosts ? "-Xcompiler=" : "") + flag);
    }
    if (!work_.place.empty()) append(words, {is_cuda ? "-I" : "-iquote", work_.place.parent_path()});
    return concat({words, is_cuda ? flags_in("NVCCFLAGS") : Strings{}});
  }

  [[nodiscard]] Strings link_flags() const {
    if (product_ == Product::c_program) return {"-Wl,--as-needed", "-ldl"};
    Strings words = product_ == Product::module ? Strings{"-shared"} : Strings{};
    Strings folders;
    for (const auto& library : sdk_.libraries) {
      if (const std::string one = library.parent_path(); !contains(folders, one)) {
        folders.push_back(one);
        append(words, {"-L" + one, "-Xlinker", "-rpath=" + one});
      }
    }
    // libtorch_cuda registers itself as it loads, so no symbol of it is needed. The driver is absent on
    // machines that only build.
    if (!sdk_.libraries.empty()) words.emplace_back("-Wl,--no-as-needed,--allow-shlib-undefined");
    words.insert(words.end(), sdk_.libraries.begin(), sdk_.libraries.end());
    return concat({words, flags_in("LDFLAGS"), {"-ldl"}});
  }

  [[nodiscard]] Strings settings() const {
    Strings all = concat({translation(), link_flags()});
    std::ranges::transform(linked_files(all), std::back_inserter(all), os::identity_of);
    for (const char* name :
         {"CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"})
      all.push_back(os::lookup(compiler_.variables, name));
    return concat({all, {compiler_.version, work_.source}});
  }

  [[nodiscard]] fs::path folder(const fs::path& name) const {
    if (work_.draft.folder.empty()) return os::cache_folder(name);
    fs::create_directories(work_.draft.folder / name);
    return work_.draft.folder / name;
  }

  /// The flags that bring in the prelude, which is compiled the first time. nvcc cannot do that.
  [[nodiscard]] Strings precompiled() const {
    if (work_.draft.prelude.empty() || !sdk_.nvcc.empty()) return {};
    const fs::path header = folder(fingerprint(concat({translation(), {work_.draft.prelude}}))) / "prelude.h";
    const std::string compiled = header.string() + ".gch";
    if (!os::is_file(compiled)) {
      os::write_file(header, work_.draft.prelude);
      run(concat({translation(), {"-x", "c++-header", header, "-o", compiled}}), header.parent_path());
    }
    return {"-include", header};
  }

  /// Returns its messages.
  std::string run(const Strings& command, const fs::path& writes_in) const {
    const auto result = os::run_command({command, compiler_.variables, Seconds(1800)});
    if (result.succeeded()) return result.err;
    const std::string source = work_.source;
    // The compiler has removed what it wrote, so a disk that stopped it has some room again.
    for (const auto& one : {writes_in, os::tmp_folder()}) {
      std::error_code ignored;
      if (fs::space(one, ignored).available < (8 << 20))
        throw Error("{} did not compile, and the disk of {} is full:\n{}", source, one.string(),
                    first_lines(result.err, 5));
    }
    throw CompileError(
        "{} does not compile{} ({}):\n{}\nMend it, or pass other flags with --env {}=... and --env "
        "LDFLAGS=...",
        source, against(sdk_), result.failure, first_lines(result.err, 30),
        sdk_.nvcc.empty() ? "CXXFLAGS" : "NVCCFLAGS");
  }

  const Compiler& compiler_;
  const Workload& work_;
  const Sdk& sdk_;
  Product product_;
};

}  // namespace

fs::path compile(const Compiler& compiler, const Workload& work, const Sdk& sdk, Product product,
                 const Notify& notify) {
  return Compilation(compiler, work, sdk, product).build(notify);
}

}  // namespace crashrate
