#include <CLI/CLI.hpp>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "evidence/output_kind.h"
#include "execute/slurm_folder.h"
#include "inspect/gpu.h"
#include "os/files.h"
#include "os/signals.h"

namespace crashrate {
namespace {

constexpr auto examples = R"(Examples:
  crashrate run -n 100 -- python3 script.py
  crashrate run my_repro.cpp
  crashrate run conv1x1-backward:cpu
  crashrate show --trial 7)";

template <typename Value>
std::function<void(const Value&)> naming_flag(const std::string& name,
                                              const std::function<void(const Value&)>& take) {
  return [name, take](const Value& value) {
    try {
      take(value);
    } catch (const InputError& error) {
      throw InputError("{}: {}", name.substr(0, name.find(',')), error.what());
    }
  };
}

void declare_common(Flags& flags, Invocation& invocation) {
  flags.value("--store", "DIR", "Where runs are kept (.crashrate)", [&](const std::string& folder) {
    if (folder.empty() || os::is_file(folder)) throw InputError("\"{}\" is not a folder", folder);
    invocation.store = folder;
  });
  flags.value("--confidence", "P", "Of every bound (0.95)", [&](const std::string& text) {
    invocation.chosen_confidence = parse_share(text, "0.95 or 95%");
    if (invocation.confidence() <= 0.5)
      throw InputError(
          "a bound with {} confidence is wrong at least as often as right; it must be above 50%, like 0.95",
          text);
  });
  flags.value("--json", "FILE", "Write the result as JSON too; - for standard output alone",
              [&](const std::string& file) {
                if (file != "-") require_replaceable(file, OutputKind::json);
                invocation.json = file;
              });
  flags.toggle("-y,--yes", "Answer yes to every question", into(invocation.yes));
}

std::unique_ptr<Command> declare_command(const CommandEntry& entry, Flags& flags, Invocation& invocation) {
  auto command = entry.make();
  command->declare(flags);
  if ((entry.takes & takes_ci_files) != 0) declare_ci_flags(flags, invocation.ci);
  if ((entry.takes & takes_summary) != 0) declare_summary_flag(flags, invocation.ci);
  if ((entry.takes & takes_slurm) != 0) declare_slurm_flags(flags, invocation);
  return command;
}

/// Lets `--preload a.so b.so` and `--dirs v1 v2` take several values, without swallowing a target after them.
Strings with_each_value_flagged(const Strings& arguments) {
  Strings words;
  for (const auto& word : arguments) {
    const std::string flag = words.size() < 2 || word.starts_with('-') ? "" : words[words.size() - 2];
    if ((flag == "--preload" && is_shared_library(word)) || (flag == "--dirs" && os::is_folder(word)))
      words.push_back(flag);
    words.push_back(word);
  }
  return words;
}

int parse_and_execute(const Strings& arguments) {
  Invocation invocation{.command_line = arguments};
  const auto separator = std::ranges::find(arguments, "--");
  if (separator != arguments.end()) invocation.command.emplace(separator + 1, arguments.end());
  Strings own = with_each_value_flagged({arguments.begin() + 1, separator});

  CLI::App app("How often does it crash? crashrate repeats a program in isolated processes and says.",
               "crashrate");
  app.set_version_flag("--version", "crashrate " CRASHRATE_VERSION);
  app.require_subcommand(1);
  app.get_formatter()->column_width(34);
  std::map<std::string, std::unique_ptr<Command>> commands;
  Strings known;
  Strings taking_a_command;
  for (const auto& [order, entry] : command_entries()) {
    Flags flags(*app.add_subcommand(entry.name, entry.summary));
    commands[entry.name] = declare_command(entry, flags, invocation);
    declare_common(flags, invocation);
    known.emplace_back(entry.name);
    if ((entry.takes & takes_command) != 0) taking_a_command.emplace_back(entry.name);
  }
  app.footer(examples);

  if (own.empty()) throw InputError("name a command\n\n{}", app.help());
  const std::string name = own[0];
  if (!name.starts_with('-') && !commands.contains(name))
    throw InputError("unknown command \"{}\"; {}", name, suggest(name, known));
  try {
    std::ranges::reverse(own);
    app.parse(own);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw InputError("{}; see `crashrate {}--help`", error.what(), commands.contains(name) ? name + " " : "");
  }
  if (invocation.command && !contains(taking_a_command, name))
    throw InputError("`{}` takes no command after --", name);
  const ExitCode code = commands.at(name)->execute(invocation);
  require_printed();
  return static_cast<int>(code);
}

std::vector<FlagHelp> help_for(const std::function<void(Flags&)>& declare) {
  CLI::App app;
  app.set_help_flag();
  Flags flags(app);
  declare(flags);
  std::vector<FlagHelp> all;
  for (const CLI::Option* option : app.get_options()) {
    Strings names = option->get_positional() ? Strings{option->get_name()} : Strings{};
    for (const auto& name : option->get_snames()) names.push_back("-" + name);
    for (const auto& name : option->get_lnames()) names.push_back("--" + name);
    all.push_back({names, option->get_items_expected_max() == 0 ? "" : option->get_type_name(),
                   option->get_description()});
  }
  return all;
}

}  // namespace

std::vector<CommandHelp> command_help() {
  std::vector<CommandHelp> all;
  Invocation unused;
  for (const auto& [order, entry] : command_entries())
    all.push_back(
        {entry.name, entry.summary, help_for([&](Flags& flags) { declare_command(entry, flags, unused); })});
  return all;
}

std::vector<FlagHelp> common_help() {
  Invocation unused;
  return help_for([&](Flags& flags) { declare_common(flags, unused); });
}

void Flags::value(const std::string& name, const std::string& value_name, const std::string& help,
                  const std::function<void(const std::string&)>& take) {
  auto* option =
      app_.add_option_function<std::string>(name, naming_flag(name, take), help)->type_name(value_name);
  if (name.starts_with('-')) option->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

void Flags::values(const std::string& name, const std::string& value_name, const std::string& help,
                   const std::function<void(const Strings&)>& take) {
  // A repeated flag takes one value each time, so that it cannot swallow a target.
  app_.add_option_function<Strings>(name, naming_flag(name, take), help)
      ->type_name(value_name)
      ->allow_extra_args(!name.starts_with('-'));
}

void Flags::toggle(const std::string& name, const std::string& help, const std::function<void(bool)>& take) {
  app_.add_flag_function(name, [take](std::int64_t count) { take(count > 0); }, help);
}

int run_program(const Strings& arguments) {
  try {
    if (const auto code = run_gpu_helper(arguments)) return *code;
    os::ensure_standard_streams();
    os::catch_interrupts();
    if (const auto code = run_slurm_task(arguments)) return *code;
    return parse_and_execute(arguments);
  } catch (const os::Interrupted& interrupt) {
    say("interrupted");
    return 128 + interrupt.signal();
  } catch (const InputError& error) {
    say(error.what());
    return static_cast<int>(ExitCode::bad_input);
  } catch (const std::exception& error) {
    say(error.what());
    return static_cast<int>(ExitCode::could_not_run);
  }
}

}  // namespace crashrate
