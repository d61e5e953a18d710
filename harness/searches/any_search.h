#pragma once

#include <variant>

#include "searches/bisect/bisect.h"
#include "searches/bisect_environments/bisect_environments.h"
#include "searches/compare/compare.h"
#include "searches/provoke/provoke.h"
#include "searches/reduce/reduce.h"
#include "searches/replay/replay.h"
#include "searches/run/run_cases.h"
#include "searches/triage/triage.h"

namespace crashrate {

/// A search of any kind. One that is not listed here cannot be run, so every stored run can be read back.
class AnySearch {
 public:
  using Kinds =
      std::variant<RunCases, Replay, Compare, Provoke, Reduce, BisectVersions, BisectEnvironments, Triage>;

  template <std::derived_from<Search> Kind>
  AnySearch(Kind search) : search_(std::make_unique<Kinds>(std::move(search))) {}
  /// The one that made the run. Throws Error if it is damaged, or of a later release.
  explicit AnySearch(const Run& run);

  Search& operator*() const {
    return std::visit([](Search& search) -> Search& { return search; }, *search_);
  }
  Search* operator->() const { return &**this; }

  /// Null if it is of another kind.
  template <typename Kind>
  [[nodiscard]] Kind* as() const {
    return std::get_if<Kind>(search_.get());
  }

 private:
  std::unique_ptr<Kinds> search_ = std::make_unique<Kinds>();
};

}  // namespace crashrate
