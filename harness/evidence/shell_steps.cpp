#include <boost/algorithm/string/replace.hpp>

#include "cases/shipped.h"
#include "evidence/issue.h"
#include "evidence/versions.h"
#include "model/notebook.h"
#include "model/provocation.h"
#include "os/variables.h"
#include "report/conditions.h"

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
  if (libraries.contains("cuda")) {
    flags +=
        " \\\n  -I\"$CUDA_HOME/include\" -L\"$CUDA_HOME/lib64\" -Wl,-rpath,\"$CUDA_HOME/lib64\" -lcudart";
    for (const char* name : {"cudnn", "cufft"})
      flags += libraries.contains(name) ? std::string(" -l") + name : "";
  }
  return steps +
         fmt::format("c++ {} -o repro{}\n", shell_join(concat({{source}, arm.details.build_flags})), flags);
}

std::string folder_steps(const Repro& repro) {
  Words empty;
  Words programs;
  for (const auto* list : {&repro.sources, &repro.files}) {
    for (const auto& [path, text] : *list) {
      if (text.empty()) empty.push_back(path);
      if (text.starts_with("#!") && !repro.work.command.empty()) programs.push_back(path);
    }
  }
  const auto step = [](const Words& command, const Words& paths) {
    return paths.empty() ? "" : shell_join(concat({command, paths})) + "\n";
  };
  const std::string directory = repro.work.directory;
  return step({"mkdir", "-p"}, repro.folders) + step({"touch"}, empty) + step({"chmod", "+x"}, programs) +
         step({"cd"}, directory.empty() || directory == "." ? Words{} : Words{directory});
}

/// For "mix", the loop picks each trial's recipe by its seed, and leaves out the variables of its levers.
std::string provoking_steps(const std::string& recipe, Variables& variables) {
  std::string steps = "cc -O2 -shared -fPIC provoker.c -o libprovoker.so -ldl -lpthread\n";
  os::prepend(variables, "LD_PRELOAD", "./libprovoker.so");
  if (recipe == mixed_recipe) {
    variables["CRASHRATE_PROVOKE"] = "{recipe}";
    return steps + fmt::format("recipes=({})\n", shell_join(standard_recipes()));
  }
  for (const auto& [name, value] : variables_for(recipe, 0, variables)) variables[name] = value;
  return steps;
}

/// Sets only those of a trial's variables that `command` or the repro reads.
std::string exports_for(const Evidence& evidence, const std::string& command) {
  const Arm& arm = evidence.arm();
  std::string texts = command;
  for (const auto* list : {&evidence.repro.sources, &evidence.repro.files}) {
    for (const auto& file : *list) texts += file.text;
  }
  std::string exports;
  for (const auto& [name, value] :
       Variables{{"CRASHRATE_TRIAL", "$i"},
                 {"CRASHRATE_SEED", fmt::format("$(({} + i))", arm.spec.schedule.seed.value_or(0))},
                 {"CRASHRATE_TMP", "$(mktemp -d)"}}) {
    if (contains(texts, name) || (!arm.conditions.options.provoke.empty() && name == "CRASHRATE_SEED"))
      exports += fmt::format("export {}={}; ", name, value);
  }
  return exports;
}

}  // namespace

std::string_view provoker_source() {
  const auto files = embedded_files();
  return std::ranges::find(files, "harness/runtime/provoker.c", &EmbeddedFile::path)->bytes;
}

std::string plain_steps(const Evidence& evidence) {
  const Arm& arm = evidence.arm();
  const Case& spec = arm.spec;
  const Workload& work = evidence.repro.work;
  const auto from_directory = [&](const std::filesystem::path& file) {
    return file.lexically_relative(work.directory.empty() ? "." : work.directory).string();
  };
  const std::string source = from_directory(work.source);
  const bool compiled = arm.conditions.built_with.contains("compiler");

  Words words = work.command;
  if (words.empty()) {
    words = is_notebook(source)
                ? Words{"jupyter", "execute", source}
                : concat({compiled ? Words{"./repro"} : Words{"python3", source}, work.arguments});
    for (const auto& [name, value] : work.params) add_to(words, "--{}={}", name, value);
  }
  Variables settings = work.env;
  if (!arm.conditions.preload.empty() && extension_of(spec.work.source) != ".py")
    settings["LD_PRELOAD"] = join(arm.conditions.preload, ":");
  const std::string& recipe = arm.conditions.options.provoke;
  std::string set_up = folder_steps(evidence.repro) + (compiled ? build_steps(arm, source) : "") +
                       (recipe.empty() ? "" : provoking_steps(recipe, settings));
  Words variables;
  for (const auto& [name, value] : settings) add_to(variables, "{}={}", name, value);
  const bool can_hang = arm.tally.of(Outcome::hung) > 0;
  std::string trial = shell_join(concat(
      {variables.empty() ? Words{} : concat({{"env"}, variables}),
       can_hang ? Words{"timeout", fmt::format("{}", spec.options.timeout.count())} : Words{}, words}));
  boost::replace_all(trial, " '~/", " \"$HOME\"'/");
  if (trial.starts_with("'~/")) trial.replace(0, 2, "\"$HOME\"'");
  // A word with braces has been put in single quotes.
  trial = expand_for_trial(trial, "'\"$CRASHRATE_TRIAL\"'", "'\"$CRASHRATE_SEED\"'", "'\"$CRASHRATE_TMP\"'");
  if (!work.input.empty()) trial += " <" + shell_join(Words{from_directory(work.input)});
  if (recipe == mixed_recipe)
    boost::replace_all(trial, "{recipe}", R"('"${recipes[CRASHRATE_SEED % ${#recipes[@]}]}"')");
  const std::string install = install_line(evidence);
  return fmt::format(
      "{}{}{}for i in $(seq {}); do {}{} >/dev/null 2>&1; echo \"exit $?\"; done | sort | uniq -c\n", install,
      install.empty() ? "" : "\n", set_up, std::clamp<std::int64_t>(arm.tally.trials(), 10, 1000),
      exports_for(evidence, trial), trial);
}

}  // namespace crashrate
