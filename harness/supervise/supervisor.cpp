#include "supervise/supervisor.h"

#include <fmt/ranges.h>

#include <csignal>

#include "model/serial.h"
#include "os/files.h"
#include "os/tree.h"
#include "supervise/watch.h"

namespace crashrate {
namespace {

namespace fs = std::filesystem;

os::Spawn spawn_for(const Launch& launch, const TrialRecord& trial, const fs::path& tmp) {
  const Variables values{{"trial", std::to_string(trial.request.number)},
                         {"seed", std::to_string(trial.request.seed)},
                         {"tmp", tmp}};
  os::Spawn spawn{.variables = launch.environment,
                  .directory = launch.directory.empty() ? tmp : launch.directory};
  for (const auto& word : launch.command) spawn.command.push_back(expand(word, values));
  spawn.variables["CRASHRATE_TRIAL"] = values.at("trial");
  spawn.variables["CRASHRATE_SEED"] = values.at("seed");
  spawn.variables["CRASHRATE_TMP"] = tmp;
  if (launch.directory.empty()) spawn.variables["PWD"] = tmp;
  if (!trial.gpu.empty()) spawn.variables["CUDA_VISIBLE_DEVICES"] = trial.gpu;
  return spawn;
}

class Supervisor {
 public:
  Supervisor(const os::Channel& coordinator, int slot, fs::path scratch)
      : coordinator_(coordinator), slot_(slot), scratch_(std::move(scratch)) {}

  void serve() {
    os::adopt_orphans();
    while (const auto order = coordinator_.receive()) {
      if (order->kind == message::launch) {
        launch_ = from_wire<Launch>(order->body);
        continue;
      }
      const auto record = run(from_wire<TrialRequest>(order->body));
      if (!record || !coordinator_.send(message::record, to_wire(*record))) return;
    }
  }

 private:
  std::optional<TrialRecord> run(const TrialRequest& request) {
    TrialRecord record{.request = request, .started = unix_now(), .slot = slot_};
    if (!launch_.gpus.empty()) record.gpu = launch_.gpus[slot_ % launch_.gpus.size()];

    const os::TemporaryFolder tmp(scratch_);
    auto watched = watch(spawn_for(launch_, record, tmp.path()), launch_, {signals_, coordinator_.fd()});
    if (!watched) return std::nullopt;

    record.duration = watched->duration;
    record.ending = classify(watched->sighting, watched->captured, launch_);
    record.texts_seen = std::move(watched->captured.texts_seen);
    record.output = std::move(watched->captured.output);
    if (!watched->survivors.empty()) {
      record.obstacle = fmt::format(
          "trial {} left processes that SIGKILL does not end (pid {}). They may be stuck in a driver, or "
          "belong "
          "to another user; check them with ps before running more",
          request.number, fmt::join(watched->survivors, ", "));
    }
    return record;
  }

  const os::Channel& coordinator_;
  int slot_;
  fs::path scratch_;
  os::SignalQueue signals_{SIGCHLD, SIGTSTP, SIGCONT, SIGTERM, SIGINT};
  Launch launch_;
};

}  // namespace

void supervise_slot(const os::Channel& coordinator, int slot, const fs::path& scratch) {
  try {
    Supervisor(coordinator, slot, scratch).serve();
  } catch (const std::exception& error) {
    os::signal_descendants(SIGKILL);
    std::ignore = coordinator.send(message::error, error.what());
  }
}

}  // namespace crashrate
