#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/text.h"
#include "model/case.h"
#include "stats/interval.h"
#include "workload/reducible.h"

namespace crashrate {

// The one reducer, for statements, tests and lists alike. A candidate is a text that only its editor and its
// tester understand. docs/statistics.md gives the method.

/// When a candidate has had enough trials. All three count from its very first.
struct Quota {
  std::int64_t trials = 1;
  std::int64_t faults = 1;
  std::int64_t failures = 1;  ///< If it has done nothing but fail.
};

struct Seen {
  stats::Count faults;
  std::int64_t failures = 0;  ///< It raised an error or hung, and so may never have reached the fault.
  std::int64_t other_crashes = 0;
  Seconds time{};  ///< Of all its trials, divided by how many ran at once.

  friend Seen operator+(const Seen& a, const Seen& b) {
    return {a.faults + b.faults, a.failures + b.failures, a.other_crashes + b.other_crashes, a.time + b.time};
  }
  [[nodiscard]] bool meets(const Quota& quota) const { return faults.k >= quota.faults; }
  [[nodiscard]] bool is_settled(const Quota& quota) const {
    return meets(quota) || faults.n >= quota.trials || (failures >= quota.failures && failures == faults.n);
  }
};

/// A little under k / n, so that a few faults in a row do not make it 1.
double cautious_rate(stats::Count count);

/// That many faults, at a quarter of the rate or more.
Quota near_rate(double rate, std::int64_t faults);

class Tester {
 public:
  virtual ~Tester() = default;
  /// Settles the candidates in their order, until one meets the quota. It may throw to end the search.
  virtual void run(const Strings& candidates, const Quota& quota) = 0;
  [[nodiscard]] virtual Seen seen(const std::string& candidate) const = 0;
  /// As in Reducible.
  virtual bool is_sound(const std::string& /*candidate*/) { return true; }
  [[nodiscard]] virtual int jobs() const { return 1; }

  /// For a tester that takes a shortcut: whether ordinary trials bear out the faults that it has seen.
  virtual bool is_borne_out(const std::string& /*candidate*/) { return true; }
  /// Whether so much rests on the shortcut that it is time to ask that.
  [[nodiscard]] virtual bool is_due_for_check() const { return false; }
};

class Reducer {
 public:
  /// The tester has seen `original` fault. `found` is told of each new best candidate.
  Reducer(const Editor& editor, Tester& tester, std::string original,
          std::function<void(const std::string&)> found);

  /// Makes this the best so far, if it shows the fault about as often as the original.
  bool adopt(const std::string& candidate);
  /// Goes on until no one unit can be removed.
  void minimize();
  /// Tries once more, briefly, to remove each unit. Returns whether any went.
  bool trim();
  /// Goes back to before the step that has made the best candidate unsound, or that only a shortcut showed.
  void step_back_while_unsound();
  /// It is clean once passes() of its trials have passed. If others fail meanwhile, later candidates get
  /// more.
  Shows test(const std::string& candidate);

  [[nodiscard]] const std::string& best() const { return accepted_.back(); }
  /// How many trials it takes to call a candidate clean.
  [[nodiscard]] std::int64_t passes() const;

 private:
  enum class Effort : bool { quick, full };

  struct Batch {
    Strings candidates;
    std::vector<Stretch> stretches;  ///< What each has lost.
  };

  Batch next_batch(const Pass& pass, std::size_t chunk, const Quota& quota, std::size_t& end) const;
  bool sweep(const Pass& pass, std::size_t chunk, Effort effort);
  bool take_quick_round();
  bool confirm(const std::string& candidate, Effort effort);
  bool keeps_rate(const std::string& candidate, std::int64_t faults);
  void step_back_while_rare(std::int64_t faults);
  bool stands(const std::string& candidate) {
    return tester_.is_borne_out(candidate) && tester_.is_sound(candidate);
  }
  void accept(const std::string& candidate);
  [[nodiscard]] double recent_rate() const;
  [[nodiscard]] Quota quota_for(Effort effort) const;

  const Editor& editor_;
  Tester& tester_;
  std::function<void(const std::string&)> found_;
  Strings accepted_;  ///< The original first.
  std::size_t first_editable_ = 0;
  std::set<std::string> refused_;
  bool has_drifted_ = false;  ///< Until a step has been unsound, only the last of many is checked.
  double usable_share_ = 1;   ///< The least among the candidates that test() found clean.
};

}  // namespace crashrate
