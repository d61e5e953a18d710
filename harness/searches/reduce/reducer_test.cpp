#include "searches/reduce/reducer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

namespace crashrate {
namespace {

class ModelList final : public Editor {
 public:
  std::vector<Pass> passes() const override { return {{"items"}}; }
  Edited edit(const std::string& candidate, const Pass& /*pass*/,
              const std::vector<Stretch>& stretches) const override {
    Edited edited{candidate.size()};
    for (const auto& [first, end] : stretches)
      edited.candidates.emplace_back(candidate.substr(0, first) + candidate.substr(end));
    return edited;
  }
};

/// An item is one byte, and a trial is a coin.
class CoinTester final : public Tester {
 public:
  CoinTester(std::function<double(const std::string&)> rate, std::mt19937_64& random)
      : rate_(std::move(rate)), random_(random) {}

  void run(const Strings& candidates, const Quota& quota) override {
    for (const auto& candidate : candidates) {
      Seen& seen = seen_[candidate];
      for (std::bernoulli_distribution faults(rate_(candidate)); !seen.is_settled(quota); ++trials)
        seen.faults = seen.faults + stats::Count{faults(random_) ? 1 : 0, 1};
      if (seen.meets(quota)) return;
    }
  }
  Seen seen(const std::string& candidate) const override {
    return seen_.contains(candidate) ? seen_.at(candidate) : Seen{};
  }

  std::int64_t trials = 0;

 private:
  std::function<double(const std::string&)> rate_;
  std::mt19937_64& random_;
  std::map<std::string, Seen> seen_;
};

/// Searches for 3 items among 200. Without one of the three, the rate is `residue` of what it was.
void expect_to_find_three(double rate, double residue) {
  constexpr int searches = 400;
  std::mt19937_64 random(std::llround(100 * rate));
  std::string all(200, ' ');
  std::iota(all.begin(), all.end(), 1);
  int exact = 0;
  int lost = 0;
  std::int64_t trials = 0;
  for (int search = 0; search < searches; ++search) {
    std::string needed;
    std::sample(all.begin(), all.end(), std::back_inserter(needed), 3, random);
    const auto missing = [&](const std::string& items) {
      return std::ranges::count_if(needed, [&](char item) { return !contains(items, {&item, 1}); });
    };
    CoinTester tester([&](const std::string& items) { return rate * std::pow(residue, missing(items)); },
                      random);
    tester.run({all}, {most_trials, 3});
    const ModelList editor;
    Reducer reducer(editor, tester, all, [](const std::string&) {});
    reducer.minimize();
    exact += reducer.best() == needed ? 1 : 0;
    lost += missing(reducer.best()) > 0 ? 1 : 0;
    trials += tester.trials;
  }
  fmt::print("rate {}, residue {}: {} exact, {} lost, {} trials each\n", rate, residue, exact, lost,
             trials / searches);
  EXPECT_GE(exact, 0.95 * searches);
  EXPECT_LT(lost, 0.01 * searches);
}

/// Two trials of five fail before they reach anything, and only "x" faults.
class FlakyTester final : public Tester {
 public:
  void run(const Strings& candidates, const Quota& quota) override {
    for (const auto& candidate : candidates) {
      for (Seen& seen = seen_[candidate]; !seen.is_settled(quota); ++seen.faults.n) {
        seen.faults.k += candidate == "x" ? 1 : 0;
        seen.failures += candidate == "broken" || (candidate != "x" && seen.faults.n % 5 < 2) ? 1 : 0;
      }
    }
  }
  Seen seen(const std::string& candidate) const override {
    return seen_.contains(candidate) ? seen_.at(candidate) : Seen{};
  }

 private:
  std::map<std::string, Seen> seen_;
};

TEST(ReducerErrors, CallsACandidateCleanOnlyByItsPasses) {
  FlakyTester tester;
  tester.run({"x"}, {3, 3});
  const ModelList editor;
  Reducer reducer(editor, tester, "x", [](const std::string&) {});
  EXPECT_EQ(reducer.test(""), Shows::no_fault);
  EXPECT_EQ(tester.seen("").faults.n - tester.seen("").failures, reducer.passes());
  EXPECT_EQ(reducer.test("broken"), Shows::nothing);
  EXPECT_EQ(tester.seen("broken").faults.n, 10);
}

TEST(ReducerErrors, FindsThreeItemsOfTwoHundred) {
  for (const double rate : {1.0, 0.5, 0.1}) expect_to_find_three(rate, 0);
}

TEST(ReducerErrors, DoesNotEndAtASetThatHardlyEverFaults) {
  for (const double rate : {1.0, 0.5, 0.1}) expect_to_find_three(rate, 0.05);
}

}  // namespace
}  // namespace crashrate
