#pragma once

#include "searches/compare/paired_policy.h"
#include "searches/search.h"

namespace crashrate {

STORED_FIELDS(Pairing, a, b, verdict, pairs, only_a, only_b, set_aside)

Json pairing_json(const Run& run, const Pairing& pairing);

/// Runs the plan's cases against the first of them. The answer has a pairing for each of the others.
class Compare final : public SearchOf<Compare, Plan, std::vector<Pairing>> {
 public:
  static constexpr auto command = "compare";
  static constexpr auto answer_key = "pairings";

  std::optional<std::string_view> verdict() const override;
  Strings summary(const Run& run) const override;
  Document sections(const Run& run, Detail detail) const override;
  LiveView live_view(const Run& run, int latest_arm) const override;

  NextStep next_step(const Run& run) const override;
  void allow_more(const Run& run, std::int64_t pairs) override;

 private:
  bool search(Campaign& campaign) override;
  Json fields(const Run& run) const override;
};

}  // namespace crashrate
