#include "searches/compare/paired_policy.h"

#include "stats/sequential.h"

namespace crashrate {

PairedPolicy::PairedPolicy(const std::vector<Pairing*>& pairings, double alpha, std::int64_t cap,
                           std::uint64_t seed, std::function<Shows(const Observation&)> judge)
    : judge_(std::move(judge)), threshold_(2 / alpha), cap_(cap), random_(seed) {
  for (Pairing* pairing : pairings) rivals_.push_back({*pairing});
}

std::optional<int> PairedPolicy::next() {
  if (round_.empty()) {
    for (const auto& rival : rivals_) {
      if (rival.open && rounds_ < cap_ + rival.pairing.set_aside) round_.push_back(rival.pairing.b);
    }
    if (round_.empty()) return std::nullopt;
    ++rounds_;
    round_.push_back(rivals_.front().pairing.a);
    std::shuffle(round_.begin(), round_.end(), random_);
  }
  const int arm = round_.back();
  round_.pop_back();
  return arm;
}

void PairedPolicy::observe(const Observation& trial) {
  for (auto& rival : rivals_) {
    if (!rival.open) continue;
    if (trial.arm == rival.pairing.a) rival.unpaired_a.push_back(judge_(trial));
    if (trial.arm == rival.pairing.b) rival.unpaired_b.push_back(judge_(trial));
    if (rival.unpaired_a.empty() || rival.unpaired_b.empty()) continue;
    add_pair(rival, rival.unpaired_a.front(), rival.unpaired_b.front());
    rival.unpaired_a.pop_front();
    rival.unpaired_b.pop_front();
  }
}

void PairedPolicy::add_pair(Rival& rival, Shows a, Shows b) const {
  Pairing& pairing = rival.pairing;
  const bool usable = a != Shows::nothing && b != Shows::nothing;
  rival.limit.add(usable);
  if (!usable) {
    ++pairing.set_aside;
    rival.open = !rival.limit.is_reached();
    return;
  }
  ++pairing.pairs;
  if (a != b) {
    ++(a == Shows::fault ? pairing.only_a : pairing.only_b);
    if (stats::paired_e_value(pairing.only_a, pairing.only_b) >= threshold_)
      pairing.verdict = CompareVerdict::a_worse;
    if (stats::paired_e_value(pairing.only_b, pairing.only_a) >= threshold_)
      pairing.verdict = CompareVerdict::b_worse;
  }
  if (pairing.verdict == CompareVerdict::inconclusive && pairing.pairs == cap_) {
    // With so few pairs that no outcome could have shown a difference, finding none says nothing.
    if (stats::paired_e_value(cap_, 0) >= threshold_) pairing.verdict = CompareVerdict::no_difference_shown;
  }
  rival.open = pairing.verdict == CompareVerdict::inconclusive && pairing.pairs < cap_;
}

bool PairedPolicy::decided() const {
  return std::ranges::none_of(rivals_, &Rival::open);
}

}  // namespace crashrate
