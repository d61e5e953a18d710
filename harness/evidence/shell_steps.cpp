#include <boost/algorithm/string/replace.hpp>

#include "evidence/issue.h"
#include "evidence/layout.h"
#include "model/provocation.h"
#include "os/variables.h"
#include "shipped/shipped.h"
#include "workload/kind.h"
#include "workload/server.h"

namespace crashrate {
namespace {

/// From a clone of the project, to the top of the repro's files.
std::string project_steps(const Evidence& evidence) {
  const Repro& repro = evidence.repro;
  if (repro.of_project.empty() && repro.build.empty()) return "";
  std::string steps = evidence.commit && !evidence.commit->dirty
                          ? fmt::format("git checkout {:.12}\n", evidence.commit->hash)
                          : "";
  if (!repro.build.empty()) steps += repro.build + "\n";
  if (steps.empty()) return "";
  if (repro.project.top != ".")
    return fmt::format("pushd {}\n{}popd\n", shell_join(Strings{repro.project.top}), steps);
  return steps + (repro.project.part == "." ? "" : shell_join(Strings{"cd", repro.project.part}) + "\n");
}

std::string folder_steps(const Repro& repro) {
  Strings empty;
  Strings programs;
  for (const auto* list : {&repro.sources, &repro.files}) {
    for (const auto& [path, text] : *list) {
      if (contains(repro.of_project, path)) continue;
      if (text.empty()) empty.push_back(path);
      if (text.starts_with("#!") && !repro.work.command.empty()) programs.push_back(path);
    }
  }
  const auto step = [](const Strings& command, const Strings& paths) {
    return paths.empty() ? "" : shell_join(concat({command, paths})) + "\n";
  };
  const std::string directory = repro.work.directory;
  return step({"mkdir", "-p"}, repro.folders) + step({"touch"}, empty) + step({"chmod", "+x"}, programs) +
         step({"cd"}, directory.empty() || directory == "." ? Strings{} : Strings{directory});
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
  const std::string pinned = os::lookup(evidence.repro.work.env, "CRASHRATE_SEED");
  std::string exports;
  for (const auto& [name, value] : Variables{
           {"CRASHRATE_TRIAL", "$i"},
           {"CRASHRATE_SEED",
            to_integer(pinned) ? pinned : fmt::format("$(({} + i))", arm.spec.schedule.seed.value_or(0))},
           {"CRASHRATE_TMP", "$(mktemp -d)"}}) {
    if (contains(texts, name) ||
        (!(arm.conditions.options.provoke + pinned).empty() && name == "CRASHRATE_SEED"))
      exports += fmt::format("export {}={}; ", name, value);
  }
  return exports;
}

}  // namespace

Strings flags_that_show_it(const Arm& arm) {
  const TrialOptions& options = arm.conditions.options;
  Strings flags = acts_on_gpu(options.provoke) ? Strings{"--provoke", options.provoke} : Strings{};
  if (arm.tally.of(Outcome::wrong_result) == 0) return flags;
  if (options.check_nan) flags.emplace_back("--check-nan");
  if (!options.check_output.empty()) flags.push_back("--check-output=" + options.check_output);
  return flags;
}

std::string_view provoker_source() {
  const auto files = embedded_files();
  return std::ranges::find(files, "harness/runtime/provoker.c", &EmbeddedFile::path)->bytes;
}

std::string plain_steps(const Evidence& evidence) {
  const Arm& arm = evidence.arm();
  const Case& spec = arm.spec;
  const Workload& work = evidence.repro.work;
  const auto from_directory = [&](const fs::path& file) {
    return file.lexically_relative(work.directory.empty() ? "." : work.directory).string();
  };
  const WorkloadKind& kind = kind_of(spec.work);
  Workload as_seen = work;
  as_seen.source = from_directory(work.source);
  const auto [words, build] = kind.by_hand(arm, as_seen);
  Variables settings = work.env;
  settings.erase("CRASHRATE_SEED");
  // The reader's build installs what a bundle keeps there.
  if (evidence.repro.has_sources_of_build && settings.contains("PYTHONPATH")) {
    Strings folders = split(settings.extract("PYTHONPATH").mapped(), ":");
    std::erase_if(folders,
                  [](const std::string& folder) { return folder.ends_with(Layout::packages_folder); });
    if (!folders.empty()) settings["PYTHONPATH"] = join(folders, ":");
  }
  if (!arm.conditions.preload.empty() && !kind.takes_imports())
    settings["LD_PRELOAD"] = join(arm.conditions.preload, ":");
  const std::string& recipe = arm.conditions.options.provoke;
  std::string set_up = project_steps(evidence) + folder_steps(evidence.repro) + build +
                       (recipe.empty() || acts_on_gpu(recipe) ? "" : provoking_steps(recipe, settings));
  Strings variables;
  for (const auto& [name, value] : settings) add_to(variables, "{}={}", name, value);
  const bool can_hang = arm.tally.of(Outcome::hung) > 0;
  std::string trial = shell_join(concat(
      {variables.empty() ? Strings{} : concat({{"env"}, variables}),
       can_hang ? Strings{"timeout", fmt::format("{}", spec.options.timeout.count())} : Strings{}, words}));
  boost::replace_all(trial, " '~/", " \"$HOME\"'/");
  if (trial.starts_with("'~/")) trial.replace(0, 2, "\"$HOME\"'");
  // A word with braces has been put in single quotes.
  trial = expand_for_trial(trial, "'\"$CRASHRATE_TRIAL\"'", "'\"$CRASHRATE_SEED\"'", "'\"$CRASHRATE_TMP\"'");
  if (!work.input.empty()) trial += " <" + shell_join(Strings{from_directory(work.input)});
  if (recipe == mixed_recipe)
    boost::replace_all(trial, "{recipe}", R"('"${recipes[CRASHRATE_SEED % ${#recipes[@]}]}"')");
  if (const std::string install = install_line(evidence); !install.empty()) set_up = install + "\n" + set_up;
  if (!work.serving.client.empty()) return set_up + serving_by_hand(trial, work.serving);
  const auto trials = std::clamp<std::int64_t>(arm.tally.trials(), 10, 1000);
  if (const Strings flags = flags_that_show_it(arm); !flags.empty())
    return fmt::format("{}crashrate run -n {} {} -- sh -c {}\n", set_up, trials, shell_join(flags),
                       shell_join(Strings{trial}));
  return fmt::format(
      "{}for i in $(seq {}); do {}{} >/dev/null 2>&1; echo \"exit $?\"; done | sort | uniq -c\n", set_up,
      trials, exports_for(evidence, trial), trial);
}

}  // namespace crashrate
