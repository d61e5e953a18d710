#include <benchmark/benchmark.h>

#include "execute/local_slots.h"
#include "os/command.h"
#include "os/scratch.h"
#include "os/variables.h"
#include "searches/run/run_cases.h"

namespace crashrate {
namespace {

constexpr int trials_per_run = 1000;

struct Silence final : Listener {
  void advanced(const Run& /*run*/, int /*arm*/) override {}
  void paused() override {}
};

/// From the policy's choice to the stored record.
void empty_trial(benchmark::State& state) {
  const os::TemporaryFolder folder;
  Store store = Store::open_or_create(folder.path());
  Silence silence;
  Prepared prepared{{.command = {"/bin/true"},
                     .environment = os::current_variables(),
                     .directory = folder.path(),
                     .options = {}},
                    {.options = {.jobs = static_cast<int>(state.range(0))}}};
  const World world{[&](const Case&) { return prepared; },
                    [](int jobs) { return std::make_unique<LocalSlots>(jobs); }};
  while (state.KeepRunningBatch(trials_per_run)) {
    RunCases search;
    search.plan.cases = {{.schedule = {.trials = trials_per_run}}};
    Campaign campaign(search.new_run({}, 0.95), world, store, silence);
    search.carry_out(campaign);
  }
}

/// The floor: the same program started by xargs, with no isolation and no record.
void empty_xargs(benchmark::State& state) {
  const std::string loop = fmt::format("seq {} | xargs -n1 -P{} /bin/true", trials_per_run, state.range(0));
  while (state.KeepRunningBatch(trials_per_run)) os::run_command({{"sh", "-c", loop}});
}

BENCHMARK(empty_trial)->ArgName("jobs")->Arg(1)->Arg(2)->UseRealTime()->Unit(benchmark::kMicrosecond);
BENCHMARK(empty_xargs)->ArgName("jobs")->Arg(1)->Arg(2)->UseRealTime()->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace crashrate
