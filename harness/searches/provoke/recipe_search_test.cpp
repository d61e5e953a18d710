#include "searches/provoke/recipe_search.h"

#include <random>

#include "testing/sandbox.h"

namespace crashrate {
namespace {

struct Effect {
  double rate = 0;
  double seconds = 0.5;
};

/// Trials are seeded coin flips, within a budget of five minutes.
class ModelRunner final : public RecipeRunner {
 public:
  ModelRunner(std::function<Effect(const std::string& recipe)> effect, std::uint64_t seed)
      : effect_(std::move(effect)), random_(seed) {}

  void run(const Candidate& candidate, Seconds /*length*/) override {
    add_trials(candidate.recipe, 1, scores_[candidate]);
  }
  Score score(const Candidate& candidate) const override {
    return scores_.contains(candidate) ? scores_.at(candidate) : Score{};
  }
  Clues clues(int /*target*/) const override {
    const bool has_stack =
        std::ranges::any_of(scores_, [](const auto& one) { return one.second.faults.k > 0; });
    return {.aims = has_stack ? Strings{"libx", "libx+0x10"} : Strings{}};
  }
  double spent() const override { return time_ / budget; }

  std::pair<std::string, ProvokeVerdict> search() {
    const Candidate best = find_recipe(*this, 1, false);
    const Sizes sizes = measurement_sizes(score({}), score(best), 0.85 * (budget - time_), false);
    Score plain;
    Score provoked;
    add_trials("", sizes.plain, plain);
    add_trials(best.recipe, sizes.provoked, provoked);
    return {best.recipe, judge_gain(plain, provoked, 0.95)};
  }

  static constexpr Seconds budget{300};

 private:
  void add_trials(const std::string& recipe, std::int64_t trials, Score& score) {
    const auto [rate, seconds] = effect_(recipe);
    for (std::int64_t trial = 0; trial < trials; ++trial)
      score.faults =
          score.faults + stats::Count{std::generate_canonical<double, 32>(random_) < rate ? 1 : 0, 1};
    score.trials += trials;
    score.time += Seconds(seconds) * trials;
    time_ += Seconds(seconds) * trials;
  }

  std::function<Effect(const std::string&)> effect_;
  std::mt19937_64 random_;
  std::map<Candidate, Score> scores_;
  Seconds time_{};
};

/// How many of the searches ended with each verdict, and with each recipe that was called provoked.
std::map<std::string, int> simulate(int searches, const std::function<Effect(const std::string&)>& effect) {
  std::map<std::string, int> counts;
  for (int seed = 0; seed < searches; ++seed) {
    ModelRunner runner(effect, seed);
    const auto [recipe, verdict] = runner.search();
    EXPECT_LE(runner.spent(), 1);
    ++counts[std::string(name_of(verdict))];
    if (verdict == ProvokeVerdict::provoked) ++counts[recipe];
  }
  std::cout << testing::PrintToString(counts) << '\n';
  return counts;
}

TEST(RecipeSearch, RarelyClaimsAGainWhereNoLeverDoesAnything) {
  for (const double rate : {0.01, 0.05, 0.2, 0.6})
    EXPECT_LE(simulate(300, [&](const std::string&) { return Effect{rate}; })["provoked"], 15) << rate;
  EXPECT_EQ(simulate(5, [](const std::string&) { return Effect{0}; })["no-fault"], 5);
}

TEST(RecipeSearch, EndsWithTheOneLeverThatMatters) {
  EXPECT_GE(simulate(100,
                     [](const std::string& recipe) {
                       return Effect{contains(recipe, "unlock") ? 0.5 : 0.005};
                     })["unlock"],
            80);
}

TEST(RecipeSearch, CombinesLeversAndAimsThem) {
  const auto combined = [](const std::string& recipe) {
    return Effect{std::array{0.0, 0.12, 0.9}.at((contains(recipe, "hold") ? 1 : 0) +
                                                (contains(recipe, "switch") ? 1 : 0))};
  };
  EXPECT_GE(simulate(100, combined)["hold,switch"], 50);
  const auto aimed = [](const std::string& recipe) {
    const double rate = contains(recipe, "in=") ? 0.9 : 0.1;
    return Effect{contains(recipe, "alloc") ? rate : 0};
  };
  EXPECT_GE(simulate(100, aimed)["alloc,in=libx"], 70);
}

TEST(RecipeSearch, PrefersFaultsASecondToFaultsATrial) {
  const auto effect = [](const std::string& recipe) {
    if (contains(recipe, "hold")) return Effect{1, 8};
    return Effect{contains(recipe, "switch") ? 0.4 : 0};
  };
  EXPECT_GE(simulate(100, effect)["switch"], 85);
}

TEST(RecipeSearch, FishersTestMatchesAHandCount) {
  // 1 way in C(8, 4), and then 1 + 4 * 4.
  EXPECT_NEAR(stats::chance_of_excess({4, 4}, {0, 4}), 1.0 / 70, 1e-12);
  EXPECT_NEAR(stats::chance_of_excess({3, 4}, {1, 4}), 17.0 / 70, 1e-12);
  EXPECT_EQ(stats::chance_of_excess({3, 4}, {4, 4}), 1);
  EXPECT_NEAR(stats::chance_of_excess({1, 4}, {3, 4}), 69.0 / 70, 1e-12);
}

}  // namespace

}  // namespace crashrate
