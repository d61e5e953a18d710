#pragma once

#include <future>

#include "model/machine.h"
#include "model/sighting.h"
#include "searches/search.h"
#include "workflows/joined_job.h"
#include "workflows/node_part.h"

namespace crashrate {

struct OccurrenceAnswer {
  Strings facts;
  Seconds paused{};
  Strings places;  ///< For a job that is alive: where each of its processes is.
  NodePart part;
};
STORED_FIELDS(OccurrenceAnswer, facts, paused, places, part)

struct OccurrencePlan : Plan {
  Strings inputs;  ///< What `inspect` was given.
};
STORED_FIELDS(OccurrencePlan, inputs)

/// The run of a job that was seen once. It has one trial, and no rate. Nothing in it can be run again.
class Occurrence {
 public:
  /// With no `inputs`, it is of `watch`, which may be given a name for the job.
  Occurrence(Strings command_line, Strings inputs, std::string job_name = "");

  /// A LibraryHint.
  void expect(const std::set<Strings>& mapped);
  /// Explains the job. A later call replaces what an earlier one has found.
  void take(const Sighting& seen);
  void take(const JoinedJob& joined);
  /// Returns the run as the store then has it.
  Run save(Store& store);

  [[nodiscard]] const TrialRecord& trial() const { return trial_; }

 private:
  Conditions conditions_of(const Sighting& seen, const Case& spec);

  Strings inputs_;
  std::string job_name_;
  std::optional<Machine> machine_;
  Run run_;
  TrialRecord trial_;
  Examiner examiner_;
  std::vector<Examination> examined_;
  std::future<void> examining_;
};

}  // namespace crashrate
