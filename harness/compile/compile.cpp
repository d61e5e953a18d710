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
std::vector<fs::path> linked_files(const Strings& command, const fs::path& source) {
  std::vector<fs::path> files;
  for (const auto& word : command) {
    if (word != source && os::is_file(word)) files.emplace_back(word);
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
  return concat({{fmt::format("-std=c++{}", sdk.standard), "-O0", "-g1", "-pthread"}, sdk.defines});
}

namespace {

Strings compile_arguments(const Compiler& compiler, const fs::path& source, const Sdk& sdk, Product product) {
  if (product == Product::c_program) return {"-x", "c", source, "-Wl,--as-needed", "-ldl"};

  Strings words = language_flags(sdk);
  if (product == Product::module) append(words, {"-shared", "-fPIC"});

  for (const auto& folder : sdk.include_folders) append(words, {"-isystem", folder});
  append(words, split(os::lookup(compiler.variables, "CXXFLAGS"), " "));
  words.push_back(source);

  Strings folders;
  for (const auto& library : sdk.libraries) {
    if (const std::string folder = library.parent_path(); !contains(folders, folder)) {
      folders.push_back(folder);
      append(words, {"-L" + folder, "-Xlinker", "-rpath=" + folder});
    }
  }
  // libtorch_cuda registers itself as it loads, so no symbol of it is needed. The driver is absent on
  // machines that only build.
  if (!sdk.libraries.empty()) words.emplace_back("-Wl,--no-as-needed,--allow-shlib-undefined");
  words.insert(words.end(), sdk.libraries.begin(), sdk.libraries.end());
  append(words, split(os::lookup(compiler.variables, "LDFLAGS"), " "));
  words.emplace_back("-ldl");
  return words;
}

}  // namespace

fs::path compile(const Compiler& compiler, const fs::path& source, const Sdk& sdk, Product product,
                 const Notify& notify) {
  Strings command = concat({compiler.command, compile_arguments(compiler, source, sdk, product)});
  Strings settings = command;
  settings.push_back(compiler.version);
  for (const char* name : {"CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"})
    settings.push_back(os::lookup(compiler.variables, name));
  std::ranges::transform(linked_files(command, source), std::back_inserter(settings), os::identity_of);

  // Under each set of those, `inputs` lists the files that its last build read, and builds are named by what
  // those held. So a build is never replaced while another harness runs it.
  const fs::path entry = "builds" / fs::path(fingerprint(settings));
  const fs::path inputs = os::cache_folder(entry) / "inputs";
  const std::string name = source.stem().string() + (product == Product::module ? ".so" : "");
  const auto build_for = [](const fs::path& rule) {
    return fingerprint_of_files(prerequisites_in(os::read_file(rule)));
  };
  if (os::is_file(inputs)) {
    if (fs::path built = inputs.parent_path() / build_for(inputs) / name; os::is_file(built)) return built;
  }

  if (product != Product::c_program)
    notify(fmt::format("compiling {}{}", source.filename().string(), against(sdk)));
  const os::ScratchFolder work(inputs.parent_path());
  const fs::path rule = work.path() / "rule.d";
  append(command, {"-MD", "-MT", "build", "-MF", rule, "-o", work.path() / name});
  const auto result = os::run_command({command, compiler.variables, Seconds(1800)});
  if (!result.succeeded()) {
    // The compiler has removed what it wrote, so a disk that stopped it has some room again.
    for (const auto& folder : {work.path(), os::tmp_folder()}) {
      std::error_code ignored;
      if (fs::space(folder, ignored).available < (8 << 20))
        throw Error("{} did not compile, and the disk of {} is full:\n{}", source.string(), folder.string(),
                    first_lines(result.err, 5));
    }
    throw CompileError(
        "{} does not compile{} ({}):\n{}\nMend it, or pass other flags with --env CXXFLAGS=... and --env "
        "LDFLAGS=...",
        source.string(), against(sdk), result.failure, first_lines(result.err, 30));
  }
  const fs::path folder = os::cache_folder(entry / build_for(rule));
  fs::rename(work.path() / name, folder / name);
  fs::rename(rule, inputs);
  return folder / name;
}

}  // namespace crashrate
