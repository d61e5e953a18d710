#pragma once

#include <set>

#include "inspect/catalogue.h"
#include "model/run.h"

namespace crashrate {

/// Adds what trials had mapped, and its conflicts, to their arms. It works only on what it has not seen
/// before, so most trials cost nothing.
class Examiner {
 public:
  /// Whether the arm has changed.
  bool examine(const TrialRecord& trial, Arm& arm);

 private:
  void add_process(Words mapped, const Ending& ending, Arm& arm);

  Catalogue catalogue_;
  std::set<std::pair<int, Words>> seen_;
};

}  // namespace crashrate
