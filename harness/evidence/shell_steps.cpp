#include <boost/algorithm/string/replace.hpp>

#include "cases/shipped.h"
#include "evidence/issue.h"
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

}  // namespace

std::string_view provoker_source() {
  const auto files = embedded_files();
  return std::ranges::find(files, "repros/provoker.c", &EmbeddedFile::path)->bytes;
}

std::string plain_steps(const Evidence& evidence) {
  const Arm& arm = evidence.arm();
  const Case& spec = arm.spec;
  const std::string source =
      evidence.sources.empty() ? spec.work.source.filename().string() : evidence.sources.front().path;
  const bool compiled = arm.conditions.built_with.contains("compiler");
  Words words = evidence.command;
  if (words.empty()) {
    words = compiled ? Words{"./repro"} : Words{"python3", source};
    for (const auto& [name, value] : spec.work.params) add_to(words, "--{}={}", name, value);
  }
  Variables settings = variables_to_set(arm);
  if (!arm.conditions.preload.empty() && extension_of(spec.work.source) != ".py")
    settings["LD_PRELOAD"] = join(arm.conditions.preload, ":");
  const std::string& recipe = arm.conditions.options.provoke;
  std::string set_up =
      (compiled ? build_steps(arm, source) : "") + (recipe.empty() ? "" : provoking_steps(recipe, settings));
  Words variables;
  for (const auto& [name, value] : settings) add_to(variables, "{}={}", name, value);
  const bool can_hang = arm.tally.of(Outcome::hung) > 0;
  std::string trial = shell_join(concat(
      {variables.empty() ? Words{} : concat({{"env"}, variables}),
       can_hang ? Words{"timeout", fmt::format("{}", spec.options.timeout.count())} : Words{}, words}));
  boost::replace_all(trial, " '~/", " \"$HOME\"'/");
  if (trial.starts_with("'~/")) trial.replace(0, 2, "\"$HOME\"'");
  for (const auto& [path, text] : evidence.sources) {
    if (text.starts_with("#!") && !evidence.command.empty())
      set_up += shell_join(Words{"chmod", "+x", path}) + "\n";
  }
  // A word with braces has been put in single quotes.
  for (const auto& [placeholder, variable] :
       Variables{{"{trial}", "TRIAL"}, {"{seed}", "SEED"}, {"{tmp}", "TMP"}}) {
    boost::replace_all(trial, placeholder, fmt::format("'\"$CRASHRATE_{}\"'", variable));
  }
  if (recipe == mixed_recipe)
    boost::replace_all(trial, "{recipe}", R"('"${recipes[CRASHRATE_SEED % ${#recipes[@]}]}"')");
  return fmt::format(
      "{}for i in $(seq {}); do\n  export CRASHRATE_TRIAL=$i CRASHRATE_SEED=$(({} + i)) "
      "CRASHRATE_TMP=$(mktemp -d)\n"
      "  {} >/dev/null 2>&1\n  echo \"exit $?\"\ndone | sort | uniq -c\n",
      set_up, std::clamp<std::int64_t>(arm.tally.trials(), 10, 1000), spec.schedule.seed.value_or(0), trial);
}

}  // namespace crashrate
