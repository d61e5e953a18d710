#pragma once

#include "document/document.h"
#include "model/run.h"

// The parts of a report that all searches share.
namespace crashrate {

using doc::Document;

enum class Detail : bool {
  brief,  ///< A case fits on one screen.
  full,
};

/// How the arm's trials ended, by bug, with the first frames of each.
Document group_items(const Arm& arm, double confidence, Detail detail);

/// The groups of faults, the table by GPU, the diagnosis and the conflicts.
Document fault_details(const Arm& arm, double confidence, Detail detail);

/// The arm's headline, those details, its caveats and its conditions, under its name.
doc::Block arm_section(const Arm& arm, double confidence, Detail detail);

/// "3 of 30 faulted (2.1% to 26.5%)" with its bar, or why there is no such count.
doc::Cell count_cell(const Arm& arm, double confidence);

/// A row for each arm, named by its variant alone if all are of one case.
doc::Table arms_table(const Run& run);

/// A line for each, under the heading; nothing if there are none.
Document differences_item(const std::string& heading, const std::vector<Difference>& all, Detail detail);

doc::Block conflict_item(const Finding& finding, Detail detail, const std::string& label = "Conflict");
doc::Table conditions_table(const Arm& arm);
std::string packages_list(const Arm& arm);
std::string libraries_list(const Arm& arm);

/// One trial, with its stacks and its output.
Document trial_document(const Arm& arm, const TrialRecord& trial);

/// A list of trials can be too long to hold, so it is printed line by line.
inline constexpr auto trial_heading = "  trial  outcome    signal      time        seed  signature\n";
std::string trial_line(const TrialRecord& trial, bool counted);

/// "node7 GPU-1a2b3c4d", "GPU 1".
std::string name_of(const Place& place);

/// Whether its trials go wrong more often than all the others' together, allowing for the number of places.
bool stands_out(const Arm& arm, const Place& place, double confidence);

/// A row for each of the worst `most` places; nothing if all trials ran in one.
doc::Document places_table(const Arm& arm, double confidence, std::size_t most);

/// The command for a case that has begun to fail; nothing for any other.
Document onset_command(const Arm& arm);

}  // namespace crashrate
