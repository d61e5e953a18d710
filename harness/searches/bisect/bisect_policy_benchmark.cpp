#include <benchmark/benchmark.h>

#include "testing/bisect_model.h"

namespace crashrate {
namespace {

using enum BisectScenario::Noise;

void bisection(benchmark::State& state, BisectScenario scenario) {
  BisectScore score;
  while (state.KeepRunning()) score = simulate_bisection(scenario, 2000, 1);
  state.counters["trials"] = score.mean_trials;
  state.counters["installs"] = score.mean_installs;
  state.counters["right%"] = 100 * score.right;
  state.counters["wrong%"] = 100 * score.wrong;
}

void choose_among_256_versions(benchmark::State& state) {
  stats::VersionSearch search(256, 0.99);
  for (int version = 0; version < 256; version += 15) search.set(version, {version > 100 ? 2 : 0, 20});
  while (state.KeepRunning()) {
    search.set(90, {0, 20});
    benchmark::DoNotOptimize(search.choose());
  }
}

#define SCENARIO(name, ...) \
  BENCHMARK_CAPTURE(bisection, name, BisectScenario{__VA_ARGS__})->Iterations(1)->Unit(benchmark::kSecond)
SCENARIO(0_to_100, 0, 1);
SCENARIO(0_to_50, 0, 0.5);
SCENARIO(0_to_10, 0, 0.1);
SCENARIO(0_to_3, 0, 0.03);
SCENARIO(1_to_20, 0.01, 0.2);
SCENARIO(10_everywhere, 0.1, 0.1);
SCENARIO(window_at_80, 0, 0.8, 3);
SCENARIO(window_at_10, 0, 0.1, 3);
SCENARIO(known_0_to_100, 0, 1, 0, 400);
SCENARIO(known_0_to_50, 0, 0.5, 0, 400);
SCENARIO(known_0_to_10, 0, 0.1, 0, 400);
SCENARIO(known_0_to_3, 0, 0.03, 0, 400);
SCENARIO(known_1_to_20, 0.01, 0.2, 0, 400);
SCENARIO(unconfirmed_0_to_10, .high = 0.1, .confirm = false);
SCENARIO(bursts_0_to_10, .high = 0.1, .noise = bursts, .cap = 1500);
SCENARIO(bursts_1_to_20, .low = 0.01, .high = 0.2, .noise = bursts, .cap = 1500);
SCENARIO(bursts_10_everywhere, .low = 0.1, .high = 0.1, .noise = bursts, .cap = 1500);
SCENARIO(bursts_unconfirmed_0_to_10, .high = 0.1, .noise = bursts, .confirm = false, .cap = 1500);
SCENARIO(bursts_unconfirmed_10_everywhere, .low = 0.1, .high = 0.1, .noise = bursts, .confirm = false,
         .cap = 1500);
SCENARIO(sticky_0_to_10, .high = 0.1, .noise = sticky, .cap = 1500);
SCENARIO(sticky_10_everywhere, .low = 0.1, .high = 0.1, .noise = sticky, .cap = 1500);
#undef SCENARIO
BENCHMARK(choose_among_256_versions)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace crashrate
