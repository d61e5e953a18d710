#pragma once

#include <list>

#include "campaign/campaign.h"

namespace crashrate {

/// Keeps the environments that one search builds within a size, by removing those that it used longest ago.
/// It never removes one that was there before.
class DiskBudget {
 public:
  DiskBudget(Campaign& campaign, std::int64_t bytes) : campaign_(campaign), bytes_(bytes) {}

  /// Makes the arm ready for trials, at the cost of any other but `spared`. It may end up skipped.
  void prepare(int arm, int spared = -1);

  /// The two versions of a pair are kept even if they do not fit. This ends that.
  void trim() { shrink_to(bytes_, -1, -1); }

  /// Removes the arm's environment now, if this search built it.
  void discard(int arm);
  /// Removes all that this search has built but the arm's own, and makes that ready.
  void prepare_alone(int arm) {
    shrink_to(0, arm, -1);
    prepare(arm);
  }
  void remove_all() { shrink_to(0, -1, -1); }

 private:
  struct Built {
    int arm;
    fs::path prefix;
    std::int64_t bytes;
  };

  void shrink_to(std::int64_t bytes, int arm, int spared);

  Campaign& campaign_;
  std::int64_t bytes_;
  std::int64_t largest_ = 0;
  std::list<Built> built_;  ///< The least recently prepared first.
};

}  // namespace crashrate
