#include "supervise/supervisor.h"

#include <fmt/ranges.h>

#include <csignal>

#include "explain/ending.h"
#include "explain/output.h"
#include "explain/own_code.h"
#include "explain/owner.h"
#include "explain/rank_processes.h"
#include "explain/role.h"
#include "explain/wrong_result.h"
#include "inspect/gpu.h"
#include "inspect/notebook.h"
#include "logs/reader.h"
#include "model/notebook.h"
#include "model/provocation.h"
#include "model/serial.h"
#include "os/child.h"
#include "os/files.h"
#include "os/machine.h"
#include "os/scratch.h"
#include "os/tree.h"
#include "os/variables.h"
#include "privacy/mask.h"
#include "snapshot/job_parts.h"
#include "snapshot/launch_reader.h"
#include "snapshot/nan_reader.h"
#include "supervise/keep_files.h"
#include "supervise/server_trial.h"
#include "supervise/trial.h"
#include "supervise/used_files.h"
#include "supervise/warm_host.h"

namespace crashrate {
namespace {

void add_provoker(const Launch& launch, std::int64_t seed, Variables& variables) {
  for (const auto& [name, value] : variables_for(launch.options.provoke, seed, variables))
    variables[name] = value;
  const Seconds until = std::chrono::steady_clock::now().time_since_epoch() + launch.options.timeout;
  variables["CRASHRATE_PROVOKE_UNTIL"] = fmt::format("{:.3f}", until.count());
  os::add_preload(launch.provoker, variables);
}

void add_recorder(const Launch& launch, const fs::path& tmp, Variables& variables) {
  for (const auto& [name, value] : recording_in(tmp)) variables[name] = value;
  os::add_preload(launch.recorder, variables);
  if (launch.dumps_when_traced && launch.options.trace) variables.merge(dumping_in(tmp));
}

os::Spawn spawn_for(const Launch& launch, const TrialRecord& trial, const fs::path& tmp) {
  const std::string number = std::to_string(trial.request.number);
  const std::string seed =
      launch.pinned_seed.empty() ? std::to_string(trial.request.seed) : launch.pinned_seed;
  os::Spawn spawn{.variables = launch.environment,
                  .directory = launch.directory.empty() ? tmp : launch.directory,
                  .trace = launch.options.trace,
                  // A core that the kernel cuts short is then over the limit, and so is not kept.
                  .core_limit = launch.keeping.core ? launch.keeping.limit + (1 << 20) : 0};
  for (const auto& word : launch.command) spawn.command.push_back(expand_for_trial(word, number, seed, tmp));
  for (const auto& [name, value] : launch.per_trial)
    spawn.variables[name] = expand_for_trial(value, number, seed, tmp);
  spawn.variables["CRASHRATE_TRIAL"] = number;
  spawn.variables["CRASHRATE_SEED"] = seed;
  spawn.variables["CRASHRATE_TMP"] = tmp;
  if (launch.directory.empty()) spawn.variables["PWD"] = tmp;
  if (!launch.input.empty()) spawn.input = launch.input;
  if (!trial.gpu.empty()) spawn.variables["CUDA_VISIBLE_DEVICES"] = trial.gpu;
  if (!launch.recorder.empty() && (launch.options.trace || acts_on_gpu(launch.options.provoke)))
    add_recorder(launch, tmp, spawn.variables);
  if (!launch.python_hooks.empty()) os::prepend(spawn.variables, "PYTHONPATH", launch.python_hooks);
  for (const auto& [name, value] : launch.options.check_nan ? checking_nans_in(tmp) : Variables{})
    spawn.variables[name] = value;
  if (!launch.provoker.empty()) add_provoker(launch, trial.request.seed, spawn.variables);
  return spawn;
}

std::string text_as_trial_saw_it(const Launch& launch, const fs::path& file) {
  const bool is_shown = launch.fence && launch.fence->shown_place == file;
  return text_on_disk(is_shown ? launch.fence->shown_file : file);
}

/// Nothing if the trial ran code of the user's that is not Python, or if not all of its files are known.
std::optional<OwnCode> own_code_in(const Launch& launch, const UsedFiles& used) {
  if (!used.was_watched || used.is_partial) return std::nullopt;
  OwnCode code;
  bool has_python = false;
  if (const auto flag = std::ranges::find(launch.command, "-c"); launch.command.end() - flag > 1) {
    has_python = true;
    add_own_code("<string>", flag[1], code);
  }
  for (const auto& file : used.read) {
    if (is_shared_library(file.path) || os::starts_with_bytes(file.path, "\177ELF")) return std::nullopt;
    if (extension_of(file.path) != ".py" && !is_notebook(file.path)) continue;
    has_python = true;
    add_own_code(file.path, text_as_trial_saw_it(launch, file.path), code);
  }
  for (const auto& word : launch.command) {
    if (word.starts_with("import:"))
      add_own_code("<string>", "import " + word.substr(word.find(':') + 1), code);
  }
  return has_python ? std::optional(code) : std::nullopt;
}

/// The text of each notebook, by the path that the trial knows it by.
Variables notebooks_in(const Launch& launch, const os::Spawn& spawn) {
  Variables notebooks;
  for (const auto& word : spawn.command) {
    if (!is_notebook(word)) continue;
    const fs::path path = (spawn.directory / word).lexically_normal();
    notebooks[path] = text_as_trial_saw_it(launch, path);
  }
  return notebooks;
}

/// Adds what only the launch, or the whole output, can tell.
void complete(const Launch& launch, Snapshot& job) {
  if (launch.is_server) tell_client_from_server(job);
  // It waits for its test in a way that does not show for whom.
  if (launch.command.front() == "ctest" && job.alive.size() > 1)
    std::erase_if(job.alive, std::mem_fn(&Process::is_root));
  const auto text_of = std::bind_front(text_as_trial_saw_it, std::cref(launch));
  for (auto& process : job.alive) add_statements(process, text_of);
  for (auto& process : job.ranked) {
    if (process.last) add_statements(*process.last, text_of);
  }
  if (job.exit.code != 0 && !ranks_in(job).members.empty()) add_log(joined(job.output), job);
}

void check_result(const Snapshot& job, const Launch& launch, Ending& ending) {
  if (launch.options.check_nan) check_for_nans(job.nans, ending);
  ending.checked_lines = job.checked_lines;
  // What is usual has been learnt without them.
  for (auto& line : ending.checked_lines) hide_values(line, launch.secrets);
  if (launch.usual_output) check_output(*launch.usual_output, ending);
}

void judge(const FinishedTrial& trial, const Launch& launch, TrialRecord& record) {
  const Snapshot& job = trial.job;
  record.duration = trial.duration;
  record.was_cut = trial.was_cut;
  record.output = output_to_keep(job);
  record.texts_seen = trial.texts_seen;
  record.mapped.assign(job.mapped.begin(), job.mapped.end());
  record.programs.assign(job.programs.begin(), job.programs.end());
  record.notes = concat({{job.notes.begin(), job.notes.end()}, notes_on_handled_faults(job)});
  Ending& ending = record.ending;
  if (!trial.start_failure) {
    ending = ending_of(job, launch.options.root_only);
    check_result(job, launch, ending);
    if (ending.outcome != Outcome::passed) ending.tests_begun = trial.tests_begun;
  }
  if (launch.is_server && !trial.start_failure) set_aside_unless_ready(job, trial.texts_seen, ending);
  if (ending.outcome == Outcome::passed && contains(trial.texts_seen, launch.skipped)) {
    ending = {.outcome = Outcome::not_run, .exit_code = 0, .message = "the test was skipped"};
    identify(ending);
  }
  const bool reached = launch.reached.empty() || contains(trial.texts_seen, launch.reached);
  if (!trial.start_failure && (reached || ending.outcome == Outcome::not_run || is_fault(ending.outcome) ||
                               selects(launch.match, record)))
    return;
  const std::string cause = failure_message(job.output);
  ending.outcome = Outcome::not_run;
  ending.message = trial.start_failure.value_or(
      fmt::format("it never printed \"{}\"{}{}", launch.reached, cause.empty() ? "" : ": ", cause));
  identify(ending);
}

void note_footprint(const fs::path& file, const os::Spawn& spawn, const FinishedTrial& trial,
                    const CallWatch& calls) {
  if (file.empty() || os::is_file(file)) return;
  Footprint footprint{.memory = os::largest_child_memory() * trial.most_processes};
  if (calls.uses() && python_call_in(spawn)) footprint.modules = calls.uses()->modules;
  fs::create_directories(file.parent_path());
  os::publish_file(file, to_wire(footprint));
}

class Supervisor {
 public:
  Supervisor(const os::Channel& coordinator, int slot, const fs::path& scratch)
      : coordinator_(coordinator), slot_(slot), scratch_(scratch), tmp_(scratch), used_files_(scratch) {}

  void serve() {
    os::adopt_orphans();
    std::string last_record;
    while (const auto order = coordinator_.receive()) {
      if (order->kind == message::launch) {
        launch_ = from_wire<Launch>(order->body);
        continue;
      }
      if (order->kind == message::recall) {
        std::ignore = coordinator_.send(message::recall, "");
        continue;
      }
      // The coordinator asks for a trial only once it has stored the last.
      last_record.clear();
      if (const auto record = run(from_wire<TrialRequest>(order->body))) {
        last_record = to_wire(*record);
        if (!coordinator_.send(message::record, last_record)) break;
      } else if (!os::wait_readable(std::array{&coordinator_.fd()}, {})[0]) {
        return;  // A signal has cancelled it.
      }
      tmp_.renew();
    }
    if (!last_record.empty() && !coordinator_.send(message::farewell, "")) spool(last_record);
  }

 private:
  void spool(const std::string& record) const {
    if (launch_.keeping.spool.empty()) return;
    fs::create_directories(launch_.keeping.spool);
    os::publish_file(launch_.keeping.spool / std::to_string(getpid()), record);
  }
  std::optional<TrialRecord> run(const TrialRequest& request) {
    TrialRecord record{.request = request, .started = unix_now(), .slot = slot_};
    if (!launch_.gpus.empty()) record.gpu = launch_.gpus[slot_ % launch_.gpus.size()];

    os::Spawn spawn = spawn_for(launch_, record, tmp_.path());
    tools_.hash_seed.clear();
    if (launch_.chooses_hash_seed) {
      // The zero tells it from any value that the workload sets itself.
      const std::string& seed = spawn.variables["PYTHONHASHSEED"] = "0" + hash_seed_for(request.seed);
      tools_.hash_seed = "PYTHONHASHSEED=" + seed;
    }
    const Controls controls{signals_, coordinator_.fd()};
    if (host_ && (!launch_.warm || host_->has_died())) host_.reset();
    if (launch_.warm) {
      if (!host_) host_.emplace(launch_, spawn, scratch_);
      auto trial = host_->run_trial(spawn, launch_, tmp_.path(), controls, tools_);
      return trial ? std::optional(record_of(*trial, spawn, host_->calls(), std::move(record)))
                   : std::nullopt;
    }
    CallWatch calls(launch_, tmp_.path(), spawn);
    auto trial = run_trial(spawn, launch_, controls, calls, tools_);
    return trial ? std::optional(record_of(*trial, spawn, calls, std::move(record))) : std::nullopt;
  }

  TrialRecord record_of(FinishedTrial& trial, const os::Spawn& spawn, const CallWatch& calls,
                        TrialRecord record) {
    complete(launch_, trial.job);
    if (trial.job.gpu_error) trial.job.gpu_work = read_gpu_work(tmp_.path(), tools_.symbols);
    if (launch_.options.check_nan) trial.job.nans = read_nan_reports(tmp_.path());
    if (launch_.traces_gpu) record.gpu_traces = read_gpu_traces(tmp_.path(), tools_.symbols);
    judge(trial, launch_, record);
    used_files_.after_trial(launch_, calls.uses(), record);
    if (record.ending.used) record.ending.own_code = own_code_in(launch_, *record.ending.used);
    const auto& fence = calls.fence();
    if (fence) record.refusals = fence->refusals();
    if (is_fault(record.ending.outcome) || launch_.traces_gpu)
      name_cells(notebooks_in(launch_, spawn), record);
    if (is_fault(record.ending.outcome) || selects(launch_.match, record)) {
      const auto written_in = [&](const fs::path& folder) {
        return fence ? fence->written_in(folder) : folder;
      };
      keep_files(launch_.keeping, {spawn.directory, tmp_.path(), written_in}, record);
      note_footprint(launch_.footprint, spawn, trial, calls);
    }
    hide_in_output(launch_.secrets, record);

    const bool suspect_gpu =
        launch_.has_gpu &&
        (record.ending.outcome == Outcome::gpu_fault ||
         (record.ending.outcome != Outcome::passed && reports_hardware_error(joined(record.output))));
    if (const auto trouble = suspect_gpu ? gpu_trouble(spawn.variables) : std::nullopt) {
      record.obstacle = fmt::format(
          "the GPU does not work after the fault in trial {} ({}), so further trials would mean nothing. "
          "Look for Xid errors in `dmesg` and `nvidia-smi -q`; the GPU may need a reset",
          record.request.number, *trouble);
    } else if (!trial.survivors.empty()) {
      record.obstacle = fmt::format(
          "trial {} left processes that SIGKILL does not end (pid {}). They may be stuck in a driver, or "
          "belong to another user; check them with ps before running more",
          record.request.number, fmt::join(trial.survivors, ", "));
    }
    return record;
  }

  const os::Channel& coordinator_;
  int slot_;
  fs::path scratch_;
  os::TemporaryFolder tmp_;
  UsedFileFinder used_files_;
  os::SignalQueue signals_{SIGCHLD, SIGTSTP, SIGCONT, SIGTERM, SIGINT, cut_signal};
  Launch launch_;
  StackTools tools_;
  std::optional<WarmHost> host_;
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
