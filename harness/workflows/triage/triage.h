#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "searches/bisect/bisect.h"
#include "searches/operators/reduce_operators.h"
#include "searches/search.h"
#include "searches/seeds.h"

namespace crashrate {

struct TriagePlan : Plan {
  static constexpr Seconds usual_budget{3600};
  Seconds budget = usual_budget;
  fs::path folder;
  bool installs = true;  ///< It may install other releases of a package, and the packages of its bundle.
  std::optional<GitHistory> git;  ///< The commits to search. Its case is then of the last.
  std::int64_t most_device_faults = usual_device_faults;
};
STORED_FIELDS(TriagePlan, budget, folder, installs, git, most_device_faults)

enum class StageName : std::uint8_t { measure, provoke, reduce, diagnose, bisect, report };
constexpr auto names(StageName /*tag*/) {
  return std::to_array<std::string_view>({"measure", "provoke", "reduce", "diagnose", "bisect", "report"});
}

enum class StageStatus : std::uint8_t { unfinished, done, skipped };
constexpr auto names(StageStatus /*tag*/) {
  return std::to_array<std::string_view>({"unfinished", "done", "skipped"});
}

inline std::string_view mark_of(StageStatus status) {
  return std::array{"[ ]", "[x]", "[-]"}.at(static_cast<std::size_t>(status));
}

// The ways in which a stage can end. END(name, its status, its sentence, with {} for the stage's detail)
// clang-format off
#define EACH_STAGE_END(END) \
  END(done, done, "{}") \
  END(skipped, skipped, "{}") \
  END(unfinished, unfinished, "{}") \
  END(not_begun, unfinished, "It has not run.") \
  END(no_time_to_begin, unfinished, "The time budget ran out before it began.") \
  END(out_of_time, unfinished, "The time budget ran out.") \
  END(not_measured, skipped, "The target could not be measured.") \
  END(no_fault, skipped, "No trial faulted.") \
  END(device_fault, skipped, "A fault on the GPU is not repeated unless you pass --repeat-device-faults.") \
  END(recipe_given, skipped, "You gave a recipe.") \
  END(common_enough, skipped, "The fault is common enough.") \
  END(has_no_parts, skipped, "Only a Python script, a notebook, a pytest command or a list of preloads can be reduced.") \
  END(no_fence, skipped, "It would run your code with parts missing, and {}.") \
  END(kernel_known, skipped, "The kernel is known.") \
  END(no_checker_fits, skipped, "No checker fits this kind of fault.") \
  END(no_valgrind, skipped, "It needs valgrind on the PATH.") \
  END(named_nothing, done, "A rerun with {} named nothing.") \
  END(no_install, skipped, "You passed --no-install.") \
  END(own_mistake, skipped, "The mistake is in your own code.") \
  END(no_suspect, skipped, "Nothing points to one package that pip or conda installed.") \
  END(not_from_index, skipped, "{} was not installed from an index.") \
  END(not_a_release, skipped, "{} is not among the releases that can be installed.") \
  END(verified, done, "Its bundle showed the bug again in an empty folder{}.") \
  END(not_replayed, done, "Written, but not replayed. A fault on the GPU is not repeated unless you pass --repeat-device-faults.") \
  END(stuck, unfinished, "{}") /* More time would not help this one, or those below. */ \
  END(may_hang, unfinished, "{}") \
  END(cannot_run, unfinished, "It cannot run here: {}") \
  END(exception_did_not_return, unfinished, "Some trials ended with {0}, but none of as many more. To follow it, pass --match exception:{0}.") \
  END(stopped, unfinished, "It {}.") \
  END(failed, unfinished, "It failed: {}") \
  END(not_verified, unfinished, "Written, but its bundle did not show the bug in an empty folder. {} If it lacks a file, add that with `crashrate report -o bundle.zip --include GLOB --verify`.")
// clang-format on

#define NAME(name, ...) name,
enum class StageEnd : std::uint8_t { EACH_STAGE_END(NAME) };
#undef NAME

constexpr auto names(StageEnd /*tag*/) {
#define NAME(name, ...) #name,
  return std::to_array<std::string_view>({EACH_STAGE_END(NAME)});
#undef NAME
}

struct Stage {
  StageEnd end = StageEnd::not_begun;
  std::string detail;  ///< A name, an error, or the answer of the search that it ran. It is only ever shown.
  std::string run;
  std::string finding;  ///< What a maintainer should know of it.

  [[nodiscard]] StageStatus status() const;
  [[nodiscard]] std::string summary() const;
  /// Whether it is unfinished, and more time would help.
  [[nodiscard]] bool can_go_on() const {
    return status() == StageStatus::unfinished && end < StageEnd::stuck;
  }
};
STORED_FIELDS(Stage, end, detail, run, finding)

struct TriageAnswer {
  std::vector<Stage> stages{names(StageName{}).size()};
  ArmAddress best;     ///< The smallest case that shows the fault, under the recipe that shows it most.
  ArmAddress subject;  ///< What the report is about: that, or the same without delays.
  std::optional<Diagnosis> diagnosis;
  UserCode script;
  fs::path script_file;
  std::string fixed_in;
  Identifier release_matters_in;
  std::string title;            ///< Of the report. Empty until one is written.
  bool is_own_mistake = false;  ///< The report blames the user's code.
  bool has_no_fault = false;
  bool has_device_fault = false;  ///< A later stage met one.
  Pins pins;
  Identifier commit;  ///< That brought the bug.
  std::string diffstat;
  Identifier raised_before;
  std::int64_t plain_faults = 0;  ///< Of the first stage.
  std::int64_t plain_trials = 0;

  [[nodiscard]] const Stage& operator[](StageName name) const {
    return stages.at(static_cast<std::size_t>(name));
  }
};
STORED_FIELDS(TriageAnswer, stages, best, subject, diagnosis, script, script_file, fixed_in,
              release_matters_in, title, is_own_mistake, has_no_fault, has_device_fault, pins, commit,
              diffstat, raised_before, plain_faults, plain_trials)

/// Takes a crash through every search that can help, to a report.
class Triage final : public SearchOf<Triage, TriagePlan, TriageAnswer> {
 public:
  static constexpr auto command = "triage";

  std::optional<std::string_view> verdict() const override;
  Strings summary(const Run& run) const override;
  Document sections(const Run& run, Detail detail) const override;
  Strings local_notes() const override;
  Strings progress() const override;
  InstallTerms install_terms() const override { return {.is_agreed = true}; }
  NextStep next_step(const Run& run) const override;
  void allow_more(const Run& run, std::int64_t trials) override;

  std::optional<Lead> lead() const override;
  Source result_file() const override { return {answer.script_file, answer.script}; }

 private:
  bool search(Campaign& campaign) override;
  Json fields(const Run& run) const override;

  friend class TriageStages;
  std::optional<StageName> at_work_;
  const Search* inner_ = nullptr;
};

}  // namespace crashrate
