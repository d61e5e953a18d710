#include "searches/provoke/recipe_search.h"

#include <cmath>

namespace crashrate {
namespace {

using Candidates = std::vector<Candidate>;

/// After this many clean trials, a recipe's rate is under 0.5%, and it is of little use.
constexpr std::int64_t most_clean_trials = 600;
constexpr Seconds shortest_turn(0.25);

/// The first few are tried before all else. A kernel's first launch waits for every stream, which the last
/// two avoid.
constexpr std::array gpu_recipes{"late-stream,stream=default", "late-stream,stream=others", "gpu-poison",
                                 "late-stream,nap=50ms", "eager-cuda,late-stream"};
constexpr std::size_t first_gpu_recipes = 3;

class RecipeSearch {
 public:
  RecipeSearch(RecipeRunner& runner, bool hurried) : runner_(runner), hurried_(hurried) {}

  Candidate run(int targets) {
    Candidates first;
    for (int target = 0; target < targets; ++target) {
      runner_.run({target, ""}, shortest_turn);
      first.push_back({target, ""});
    }
    if (const auto sure = sure_gpu_recipe(targets)) return *sure;
    // Where the fault's stack is known, a lever that is aimed at it often leaves nothing more to gain.
    for (int target = 0; hurried_ && target < targets; ++target)
      std::ranges::copy(aimed(target), std::back_inserter(first));
    for (std::size_t place = 0; place <= standard_recipes().size() + gpu_recipes.size() + 3; ++place) {
      for (int target = 0; target < targets; ++target) {
        if (const Strings recipes = starters(target); place < recipes.size())
          first.push_back({target, recipes[place]});
      }
    }
    Candidate best = race(first, hurried_ ? 4 : 6, 0.3, 0.7);
    // The plain trials may lead only by luck, and an aimed lever can work where the same one did not unaimed.
    if (best.recipe.empty() && runner_.score(best).faults.k > 0) {
      Candidates second = aimed(best.target);
      std::ranges::copy_if(first, std::back_inserter(second), [&](const Candidate& one) {
        return !one.recipe.empty() && !contains(second, one);
      });
      best = race(second, 8, is_common(best) ? 0 : 0.45, 0.5);
    }
    if (best.recipe.empty() || runner_.score(best).faults.k == 0)
      return {best.target, std::string(mixed_recipe)};

    for (const double share : {0.42, 0.52}) {
      if (runner_.spent() >= share || is_common(best)) break;
      // The best of many equals is ahead by luck alone.
      const Candidate rival = race(with_neighbours(best), runner_.score(best).faults.k + 8, share, 0);
      if (cautious_speed(rival) < 1.25 * cautious_speed(best)) break;
      best = rival;
    }
    return simplified(best);
  }

 private:
  /// A lever on the GPU mostly works in each trial or in none.
  std::optional<Candidate> sure_gpu_recipe(int targets) {
    constexpr std::int64_t enough = 2;
    for (const char* recipe : std::span(gpu_recipes).first(first_gpu_recipes)) {
      for (int target = 0; target < targets; ++target) {
        if (!runner_.clues(target).uses_gpu || runner_.score({target, ""}).faults.k > 0) continue;
        Candidate candidate{target, recipe};
        Score score;
        while (score.faults.k == score.trials && score.trials < enough && runner_.spent() < 0.5) {
          runner_.run(candidate, shortest_turn);
          score = runner_.score(candidate);
        }
        if (score.faults.k >= enough && score.faults.k == score.trials) return candidate;
      }
    }
    return std::nullopt;
  }

  /// Whether it leaves little to gain: a fault costs hardly more than one plain trial does.
  [[nodiscard]] bool is_common(const Candidate& candidate) const {
    const Score plain = runner_.score({candidate.target, ""});
    const double plain_trials_a_second = static_cast<double>(plain.trials) / plain.time.count();
    return runner_.score(candidate).faults_a_second() >= (hurried_ ? 0.25 : 0.6) * plain_trials_a_second;
  }

  [[nodiscard]] Strings starters(int target) const {
    const Clues clues = runner_.clues(target);
    Strings recipes = standard_recipes();
    if (!clues.uses_python)
      std::erase_if(recipes, [](const std::string& one) { return one == "gil" || one == "switch"; });
    if (clues.has_ranks) recipes.emplace(recipes.begin(), late_rank);
    if (clues.uses_openmp && !clues.faults_at_exit) recipes.emplace_back("many-threads");
    if (clues.uses_torch_on_gpu && !clues.faults_at_exit) recipes.emplace_back("no-gpu-cache");
    return clues.uses_gpu && !clues.faults_at_exit
               ? concat({{gpu_recipes.begin(), gpu_recipes.end()}, recipes})
               : recipes;
  }

  [[nodiscard]] Candidates aimed(int target) const {
    const Clues clues = runner_.clues(target);
    Candidates all;
    for (const auto& aim : clues.aims) {
      const Strings names = clues.faults_at_exit ? Strings{"hold", "gil"} : Strings{"unlock", "alloc"};
      all.push_back({target, Provocation{names, aim}.text()});
    }
    return all;
  }

  /// The candidate, and those that differ from it in one way.
  [[nodiscard]] Candidates with_neighbours(const Candidate& base) const {
    const Provocation own = Provocation::parse(base.recipe);
    Candidates all{base};
    const auto add = [&](const Candidate& next) {
      if (!contains(all, next)) all.push_back(next);
    };
    const auto add_with = [&](const Provocation& more) { add({base.target, own.with(more).text()}); };
    for (const auto& aim : runner_.clues(base.target).aims) add_with({.aim = aim});
    std::ranges::for_each(aimed(base.target), add);
    const auto naps = [](const std::string& name) {
      return name == "wake" || name == "unlock" || name == "alloc" || name == "start";
    };
    for (const char* stream : {"default", "others", "1", "2", "3"}) {
      if (contains(own.levers, late_stream)) add_with({.stream = stream});
    }
    for (const char* rank : {"0", "1"}) {
      if (contains(own.levers, late_rank)) add_with({.rank = rank});
    }
    for (const char* nap : {"100us", "1ms", "10ms"}) {
      if (std::ranges::any_of(own.levers, naps)) add_with({.nap = nap});
    }
    for (const auto& recipe : starters(base.target)) {
      if (runner_.score({base.target, recipe}).faults.k > 0) add_with(Provocation::parse(recipe));
    }
    add_with({{runner_.clues(base.target).faults_at_exit ? "linger" : "poison"}});
    return all;
  }

  /// With one trial's worth of doubt, so that a single lucky trial does not lead.
  [[nodiscard]] double cautious_speed(const Candidate& candidate) const {
    const Score score = runner_.score(candidate);
    const auto faults = static_cast<double>(score.faults.k);
    return faults == 0 ? 0 : score.faults_a_second() * faults / (faults + 1.5);
  }

  /// Gives turns to the candidate that has had the least time for each fault, and drops those that fall far
  /// behind. It ends when the leader has enough faults and all have had a fair try, or at a share of the
  /// budget.
  Candidate race(Candidates field, std::int64_t enough, double share, double share_with_no_fault) {
    const auto speed = [&](const Candidate& one) { return cautious_speed(one); };
    const auto wait = [&](const Candidate& one) {
      const Score score = runner_.score(one);
      return score.time.count() / static_cast<double>(1 + score.faults.k);
    };
    while (true) {
      const Candidate leader = *std::ranges::max_element(field, {}, speed);
      const Score lead = runner_.score(leader);
      const bool has_enough = lead.faults.k >= enough;
      if (runner_.spent() >= (lead.faults.k < 2 ? std::max(share, share_with_no_fault) : share))
        return leader;
      if (hurried_ && has_enough && is_common(leader)) return leader;

      Candidates open;
      std::ranges::copy_if(field, std::back_inserter(open), [&](const Candidate& one) {
        const Score own = runner_.score(one);
        const double expected = speed(leader) * own.time.count();
        const bool is_useless =
            own.faults.k == 0 && own.trials >= (own.faults.n == 0 ? 4 : most_clean_trials);
        const bool is_behind =
            expected >= 1.5 && static_cast<double>(own.faults.k) < expected - (1.2 * std::sqrt(expected));
        return !is_useless && own.faults.k < enough &&
               (one == leader || !(is_behind || (has_enough && own.time >= lead.time)));
      });
      if (open.empty()) return leader;
      // A search in a hurry follows up a good start before it tries the others.
      const bool follows_up = lead.faults.k > 0 && !has_enough && hurried_ && is_common(leader);
      runner_.run(follows_up ? leader : *std::ranges::min_element(open, {}, wait), shortest_turn);
    }
  }

  /// Leaves out each part without which it does about as well.
  Candidate simplified(Candidate best) {
    const double to_match = 0.65 * cautious_speed(best);
    const Seconds fair_try(4 / runner_.score(best).faults_a_second());
    const auto try_instead = [&](const Provocation& simpler) {
      const Candidate other{best.target, simpler.text()};
      if (simpler.levers.empty() || other == best) return;
      // One that is neither good enough nor hopeless gets up to three tries.
      const auto is_open = [&] {
        const Score score = runner_.score(other);
        return score.time < fair_try || (score.time < 3 * fair_try && score.faults.k >= 1 &&
                                         (score.faults.k < 3 || score.faults_a_second() < to_match));
      };
      while (is_open() && runner_.spent() < 0.72) runner_.run(other, shortest_turn);
      if (const Score score = runner_.score(other);
          score.faults.k >= 3 && score.faults_a_second() >= to_match)
        best = other;
    };
    if (hurried_) return best;
    for (const auto& lever : Provocation::parse(best.recipe).levers)
      try_instead(Provocation::parse(best.recipe).without(lever));
    for (const auto part : {&Provocation::nap, &Provocation::aim}) {
      Provocation simpler = Provocation::parse(best.recipe);
      (simpler.*part).clear();
      try_instead(simpler);
    }
    // A whole library is an aim that also holds for its other builds.
    if (const Strings aims = runner_.clues(best.target).aims; contains(best.recipe, "+0x") && !aims.empty())
      try_instead(Provocation::parse(best.recipe).with({.aim = aims.front()}));
    return best;
  }

  RecipeRunner& runner_;
  bool hurried_;
};

}  // namespace

Candidate find_recipe(RecipeRunner& runner, int targets, bool hurried) {
  return RecipeSearch(runner, hurried).run(targets);
}

Sizes measurement_sizes(const Score& plain, const Score& provoked, Seconds left, bool hurried) {
  const auto rate = [](const Score& score) {
    return (static_cast<double>(score.faults.k) + 0.1) / static_cast<double>(score.faults.n + 1);
  };
  const auto cost = [](const Score& score) {
    return std::max(score.time.count(), 1e-6) / static_cast<double>(std::max<std::int64_t>(score.trials, 1));
  };
  const auto within = [](double wanted, double affordable) {
    return std::max<std::int64_t>(4, std::llround(std::min({wanted, affordable, 3000.0})));
  };
  // A recipe that was never tried by itself is taken to cost twice as much.
  const double each = provoked.trials == 0 ? 2 * cost(plain) : cost(provoked);
  const double wanted = provoked.faults.k == 0 ? 20 / rate(plain) : (hurried ? 8 : 15) / rate(provoked);
  const std::int64_t provoked_trials =
      within(wanted, (plain.faults.k == 0 && provoked.faults.k >= 5 ? 0.25 : 0.45) * left.count() / each);
  const auto count = static_cast<double>(provoked_trials);
  // Enough for twenty plain faults, or to bound the plain rate at a fiftieth of the provoked one.
  const double plain_wanted =
      hurried ? count
              : std::max(count,
                         std::min(plain.faults.k == 0 ? HUGE_VAL : 20 / rate(plain), 150 / rate(provoked)));
  return {within(plain_wanted, (left.count() - (count * each)) / cost(plain)), provoked_trials};
}

Sizes sizes_for_sure_lever(const Score& provoked) {
  constexpr Seconds for_each_arm(25);
  const std::int64_t trials =
      std::clamp<std::int64_t>(std::llround(provoked.faults_a_second() * for_each_arm.count()), 5, 10);
  return {trials, trials};
}

ProvokeVerdict judge_gain(const Score& plain, const Score& provoked, double confidence) {
  const double alpha = 1 - confidence;
  if (plain.faults.n == 0 || provoked.faults.n == 0) return ProvokeVerdict::inconclusive;
  const stats::Count all = plain.faults + provoked.faults;
  if (all.k == 0) return ProvokeVerdict::no_fault;
  if (stats::chance_of_excess(provoked.faults, plain.faults) <= alpha)
    return provoked.faults_a_second() > plain.faults_a_second() ? ProvokeVerdict::provoked
                                                                : ProvokeVerdict::no_gain;
  // To say that it gains nothing, the trials must have been able to show a large gain.
  const bool is_telling =
      all.k >= 10 || (plain.faults.k >= 3 && provoked.faults_a_second() <= plain.faults_a_second());
  return is_telling && provoked.faults_a_second() < 3 * plain.faults_a_second()
             ? ProvokeVerdict::no_gain
             : ProvokeVerdict::inconclusive;
}

}  // namespace crashrate
