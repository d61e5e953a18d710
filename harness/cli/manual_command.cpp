#include <boost/algorithm/string/replace.hpp>

#include "base/names.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "shipped/shipped.h"

namespace crashrate {
namespace {

NAMED_ENUM(Shell, bash, zsh)

std::string roff(std::string text) {
  boost::replace_all(text, "\\", "\\e");
  boost::replace_all(text, "-", "\\-");
  return "\\&" + text;
}

std::string flags_in_roff(const std::vector<FlagHelp>& flags) {
  std::string text;
  for (const auto& flag : flags)
    text += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff(join(flag.names, ", ")),
                        roff(flag.value_name), roff(flag.help));
  return text;
}

std::string manual_page() {
  std::string commands;
  for (const auto& command : command_help())
    commands +=
        fmt::format(".SS {}\n{}.\n{}", command.name, roff(command.summary), flags_in_roff(command.flags));
  return fmt::format(R"(.TH CRASHRATE 1 "" "crashrate {}"
.nh
.ad l
.SH NAME
crashrate \- measure how often a program crashes, where, and since which version
.SH SYNOPSIS
.B crashrate
.I COMMAND
[\fIFLAG\fR...] [\fITARGET\fR... | \fB\-\-\fR \fIPROGRAM\fR [\fIARGUMENT\fR...]]
.SH DESCRIPTION
crashrate repeats a program in isolated processes, and gives its crash rate with confidence bounds.
A target is the name of a case, \fIname\fB:\fIvariant\fR, a .toml, .cpp or .py file, or a folder of cases.
Every command takes these flags:
{}.SH COMMANDS
{}.SH EXIT STATUS
0 if all was as expected; 1 for an unexpected fault or failure, or a failed gate; 2 for bad usage or input;
3 if it is inconclusive; 4 if nothing could run or the harness failed; 130 or 143 if it was interrupted.
.SH ENVIRONMENT
Each trial gets CRASHRATE_TRIAL, CRASHRATE_SEED and CRASHRATE_TMP.
CRASHRATE_CACHE names the folder for builds and environments, by default ~/.cache/crashrate.
.SH SEE ALSO
The full manual is installed in share/doc/crashrate.
)",
                     CRASHRATE_VERSION, flags_in_roff(common_help()), commands);
}

/// The arms of a shell's `case` that set what may follow each command.
std::string completion_choices() {
  Strings shipped;
  for (const auto& file : embedded_files()) {
    if (file.path.ends_with(".toml")) shipped.push_back(fs::path(file.path).stem());
  }
  Strings commands;
  std::string arms;
  for (auto command : command_help()) {
    commands.push_back(command.name);
    std::ranges::copy(common_help(), std::back_inserter(command.flags));
    Strings choices;
    for (const auto& flag : command.flags) {
      if (flag.names.front() == "TARGET") choices = concat({choices, shipped});
      if (flag.names.front().starts_with('-')) choices = concat({choices, flag.names});
    }
    arms += fmt::format("    {}) choices=({}) ;;\n", command.name, join(choices, " "));
  }
  return arms + fmt::format("    '') choices=({}) ;;", join(commands, " "));
}

std::string completion_script(Shell shell) {
  constexpr std::string_view bash = R"sh(_crashrate() {{
  local command='' choices=()
  ((COMP_CWORD > 1)) && command=${{COMP_WORDS[1]}}
  case $command in
{}
  esac
  mapfile -t COMPREPLY < <(compgen -W "${{choices[*]}}" -- "${{COMP_WORDS[COMP_CWORD]}}")
  [[ -z $command ]] || mapfile -t -O "${{#COMPREPLY[@]}}" COMPREPLY < <(compgen -f -- "${{COMP_WORDS[COMP_CWORD]}}")
}}
complete -o filenames -F _crashrate crashrate
)sh";
  constexpr std::string_view zsh = R"sh(#compdef crashrate
local command='' choices=()
((CURRENT > 2)) && command=$words[2]
case $command in
{}
esac
compadd -a choices
[[ -z $command ]] || _files
)sh";
  return fmt::format(fmt::runtime(shell == Shell::bash ? bash : zsh), completion_choices());
}

class ManualCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.value("--completion", "bash|zsh", "Print that shell's completion script instead",
                [this](const std::string& name) { shell_ = parse_choice<Shell>(name, "shell"); });
  }

  ExitCode execute(const Invocation& invocation) override {
    const std::string text = shell_ ? completion_script(*shell_) : manual_page();
    present(invocation, text, {{"text", text}});
    return ExitCode::as_expected;
  }

 private:
  std::optional<Shell> shell_;
};

const Registered<ManualCommand> manual_command(
    {160, "manual", "Print the manual page, in roff, or a shell's completion script"});

}  // namespace
}  // namespace crashrate
