#pragma once

#include "operators/replay.h"
#include "workload/reducible.h"

namespace crashrate {

/// Something unusual in a replay, and the replay without it.
struct Oddity {
  std::string phrase;  ///< Such as "a storage offset of 1 in key".
  OperatorReplay without;
};

std::vector<Oddity> oddities_in(const OperatorReplay& replay);

/// Removes earlier operators and oddities, and shrinks sizes.
class ReplayEditor final : public Editor {
 public:
  std::vector<Pass> passes() const override;
  Edited edit(const std::string& candidate, const Pass& pass,
              const std::vector<Stretch>& stretches) const override;
};

}  // namespace crashrate
