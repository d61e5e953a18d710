#pragma once

#include <set>

#include "inspect/catalogue.h"
#include "model/run.h"

namespace crashrate {

/// Reads the files that trials had mapped, for their versions and conflicts.
class Examiner {
 public:
  /// Leaves out what it has seen in an earlier trial of the arm, so most trials cost nothing.
  Examination examine(const TrialRecord& trial, int driver_cuda);

 private:
  /// A file can be replaced between two trials, as by an upgrade during a long run.
  void forget_if_replaced(const std::vector<Strings>& mapped);

  Catalogue catalogue_;
  std::map<std::string, std::string> identities_;  ///< By path.
  std::set<std::pair<int, Strings>> seen_;
};

/// Adds to the arm what it does not yet hold. Returns whether there was any.
bool add_to_arm(const Examination& examination, const TrialRecord& trial, Arm& arm);

}  // namespace crashrate
