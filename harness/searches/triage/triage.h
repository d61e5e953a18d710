#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "searches/search.h"

namespace crashrate {

struct TriagePlan : Plan {
  static constexpr Seconds usual_budget{3600};
  Seconds budget = usual_budget;
  std::filesystem::path folder;
  bool installs = true;  ///< It may install other releases of a package.
  Words mask;            ///< As in MaskChoice.
  Words keep;
};
STORED_FIELDS(TriagePlan, budget, folder, installs, mask, keep)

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

struct Stage {
  StageStatus status = StageStatus::unfinished;
  std::string summary = "It has not run.";
  std::string run;
  std::string finding;    ///< What a maintainer should know of it.
  bool can_go_on = true;  ///< It is unfinished, and more time would help.
};
STORED_FIELDS(Stage, status, summary, run, finding, can_go_on)

inline Stage skipped(std::string why, std::string run = "") {
  return {StageStatus::skipped, std::move(why), std::move(run)};
}

/// An arm of the run or of one of its stages.
struct ArmAddress {
  std::string run;  ///< Empty for none.
  int arm = 0;
};
STORED_FIELDS(ArmAddress, run, arm)

struct TriageAnswer {
  std::vector<Stage> stages{names(StageName{}).size()};
  ArmAddress best;        ///< The smallest case that shows the fault, under the recipe that shows it most.
  ArmAddress subject;     ///< What the report is about: that, or the same without delays.
  std::string diagnosed;  ///< The stored form of the details that hold a diagnosis.
  UserCode script;
  std::filesystem::path script_file;
  std::string fixed_in;
  std::string title;  ///< Of the report. Empty until one is written.
  bool has_no_fault = false;
  bool has_device_fault = false;  ///< A later stage met one.

  /// Gives what was diagnosed to an arm that shows the same bug.
  void add_diagnosis(Arm& arm) const {
    auto diagnosis =
        diagnosed.empty() || arm.groups.empty() ? std::nullopt : from_text<ArmDetails>(diagnosed).diagnosis;
    if (diagnosis) arm.details.diagnosis.emplace(*diagnosis).bug = arm.groups.front().bug;
  }
  [[nodiscard]] const Stage& operator[](StageName name) const {
    return stages.at(static_cast<std::size_t>(name));
  }
};
STORED_FIELDS(TriageAnswer, stages, best, subject, diagnosed, script, script_file, fixed_in, title,
              has_no_fault, has_device_fault)

/// Takes a crash through every search that can help, to a report.
class Triage final : public SearchOf<Triage, TriagePlan, TriageAnswer> {
 public:
  static constexpr auto command = "triage";

  /// Reports are made a layer above searches. `write` makes one of the stored run and returns its title;
  /// `verify` replays its bundle and returns why the bug did not show, if it did not.
  struct Reporter {
    std::function<std::string()> write;
    std::function<std::string(Seconds budget)> verify;
  };
  Reporter reporter;

  std::optional<std::string_view> verdict() const override;
  Words summary(const Run& run) const override;
  Document sections(const Run& run, Detail detail) const override;
  Words local_notes() const override;
  Words progress() const override;
  InstallTerms install_terms() const override { return {.is_agreed = true}; }
  NextStep next_step(const Run& run) const override;
  void allow_more(const Run& run, std::int64_t trials) override;

  /// What the stages found, for a maintainer.
  [[nodiscard]] Words findings() const;

 private:
  bool search(Campaign& campaign) override;
  Json fields(const Run& run) const override;

  friend class TriageStages;
  std::optional<StageName> at_work_;
  const Search* inner_ = nullptr;
};

}  // namespace crashrate
