#pragma once

#include <functional>
#include <optional>

#include "cases/settings.h"
#include "model/launch.h"

namespace CLI {
class App;
}

namespace crashrate {

enum class ExitCode : std::uint8_t {
  as_expected = 0,
  unexpected = 1,
  bad_input = 2,
  inconclusive = 3,
  could_not_run = 4,
};

/// What to write for a CI service. Each is empty for none.
struct CiFiles {
  std::string junit;
  std::string summary;
  fs::path bundles;
};

/// What every command is given.
struct Invocation {
  Strings command_line;
  std::optional<Strings> command;  ///< What follows `--`.
  fs::path store = ".crashrate";
  std::optional<double> chosen_confidence;
  bool yes = false;
  std::string json;                                    ///< A file, "-", or empty for none.
  std::vector<std::function<void(SlurmPlan&)>> slurm;  ///< What each of Slurm's flags does to a plan.
  CiFiles ci;

  [[nodiscard]] double confidence() const { return chosen_confidence.value_or(0.95); }
};

struct FlagHelp {
  Strings names;
  std::string value_name;
  std::string help;
};

/// Declares one command's flags. It keeps CLI11, which is slow to compile, in one file.
class Flags {
 public:
  explicit Flags(CLI::App& app) : app_(app) {}

  /// An InputError from `take` gets the flag's name. A name without dashes is positional.
  void value(const std::string& name, const std::string& value_name, const std::string& help,
             const std::function<void(const std::string&)>& take);
  void values(const std::string& name, const std::string& value_name, const std::string& help,
              const std::function<void(const Strings&)>& take);
  void toggle(const std::string& name, const std::string& help, const std::function<void(bool)>& take);

 private:
  CLI::App& app_;
};

/// For a flag whose value is only kept.
template <typename T>
auto into(T& place) {
  return [&place](const T& given) { place = given; };
}

class Command {
 public:
  virtual ~Command() = default;

  virtual void declare(Flags& flags) = 0;
  virtual ExitCode execute(const Invocation& invocation) = 0;
};

/// The flags that override a case's keys.
class CaseFlags {
 public:
  /// Declares all but those of the fence, or only those with the given keys.
  void declare(Flags& flags, const Strings& only = {});
  /// For a command that runs changed code.
  void declare_fence(Flags& flags);

  /// Declares those that make sense in a search, where -n is a cap on the whole.
  void declare_for_search(Flags& flags, const std::string& cap_help, const Strings& except = {});

  /// Applies them to each case. Throws InputError for a parameter that none of the cases could receive.
  void apply(std::vector<Case>& cases) const;

  /// `--time-budget`, which unlike the key is for all cases together.
  [[nodiscard]] std::optional<Seconds> budget() const { return given_.schedule.time_budget; }

  [[nodiscard]] std::optional<std::int64_t> cap() const { return given_.schedule.trials; }
  [[nodiscard]] bool has_gate() const { return !gates_.empty(); }
  /// Those that were given and that a search takes too, as they would be typed.
  [[nodiscard]] Strings words_for_search() const;
  [[nodiscard]] const Case& given() const { return given_; }

 private:
  void apply_gates(std::vector<Case>& cases) const;

  bool searching_ = false;
  std::map<GateKind, Gate> gates_;
  std::vector<std::pair<const Setting*, Given>> overrides_;
  Case given_;  ///< The flags alone.
};

void declare_slurm_flags(Flags& flags, Invocation& invocation);

/// Throws InputError.
std::int64_t parse_count(const std::string& text);

void declare_device_fault_cap(Flags& flags, std::int64_t& most);

void declare_mask_flags(Flags& flags, Strings& mask, Strings& keep);

}  // namespace crashrate
