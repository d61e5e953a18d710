#include "snapshot/rank_reader.h"

#include <csignal>

#include "os/variables.h"
#include "snapshot/flight_memory.h"
#include "snapshot/live_image.h"
#include "snapshot/process_reader.h"

namespace crashrate {
namespace {

struct RankVariables {
  const char* rank;
  const char* size;
  RankSource source;
};

/// A launcher comes before any that could have started it.
constexpr std::array<RankVariables, 6> rank_variables{{
    {"RANK", "WORLD_SIZE", RankSource::launcher},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", RankSource::launcher},
    {"PMI_RANK", "PMI_SIZE", RankSource::launcher},
    {"PMIX_RANK", "SLURM_STEP_NUM_TASKS", RankSource::launcher},
    {"LOCAL_RANK", "WORLD_SIZE", RankSource::local},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", RankSource::slurm},
}};

std::optional<std::int64_t> count_in(const Variables& variables, const char* name) {
  const auto count = to_integer(os::lookup(variables, name));
  return count >= 0 && count <= most_ranks ? count : std::nullopt;
}

std::optional<Membership> membership_in(const Variables& variables) {
  for (const auto& [rank_name, size_name, source] : rank_variables) {
    const auto rank = count_in(variables, rank_name);
    const std::int64_t size = count_in(variables, size_name).value_or(0);
    // A batch script is task 0 too.
    if (rank && (source != RankSource::slurm || size > 1)) return Membership{*rank, size, source};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Membership> membership_of(const ProcessImage& image) {
  const auto told = membership_in(image.first_variables());
  const auto rank = torchs_rank_in(image);
  if (!rank) return told;
  // A task that starts several ranks knows only how many tasks there are.
  return Membership{*rank, told && told->rank == *rank ? told->size : 0, RankSource::torch};
}

bool may_have_rank(pid_t thread, const Strings& code) {
  return std::ranges::any_of(code, [](const std::string& file) { return file.ends_with("/libc10.so"); }) ||
         membership_in(os::proc::variables(thread));
}

std::optional<RankProcess> read_rank(pid_t pid) {
  const auto member = membership_of(LiveImage(pid, pid));
  if (!member) return std::nullopt;
  return RankProcess{pid, os::proc::status(pid).parent, *member};
}

std::optional<FlightRecord> read_flight_of(pid_t pid) {
  return read_flight(LiveImage(pid, pid));
}

std::vector<RankProcess> read_ranks(const std::vector<Process>& alive) {
  std::vector<RankProcess> ranked;
  for (const auto& process : alive) {
    auto found = process.rank ? read_rank(process.pid) : std::nullopt;
    if (!found) continue;
    // A worker that was forked has only a copy of its rank's recorder.
    const auto parent = std::ranges::find(ranked, found->parent, &RankProcess::pid);
    if (parent == ranked.end() || parent->member != found->member || !parent->flight)
      found->flight = read_flight_of(process.pid);
    ranked.push_back(std::move(*found));
  }
  return ranked;
}

std::optional<RankProcess> read_ending_rank(pid_t pid, pid_t thread, pid_t parent, const ExitStatus& exit,
                                            Symbols& symbols) {
  const Seconds now = std::chrono::steady_clock::now().time_since_epoch();
  const LiveImage image(pid, thread);
  const auto member = membership_of(image);
  RankProcess process{pid, parent, member.value_or(Membership{Membership::forgotten, 0, RankSource::torch}),
                      {},  exit,   now};
  if (!member) {
    process.flight = read_flight(image);
    return process.flight && !process.flight->groups.empty() ? std::optional(process) : std::nullopt;
  }
  const auto parents = read_rank(parent);
  const bool is_helper = parents && parents->member == member;
  if (!is_helper || !os::proc::is_fork(pid)) process.flight = read_flight(image);
  if (is_helper && exit.code == 0 && !process.flight) return std::nullopt;
  if (exit.signal != SIGTERM && exit.signal != SIGKILL) return process;
  ProcessReader reader(image, symbols);
  reader.add_thread(thread);
  process.last = std::move(reader).finish().process;
  process.last->parent = parent;
  return process;
}

std::string job_name_in(const Variables& variables) {
  const auto value = [&](const char* name) { return os::lookup(variables, name); };
  Strings parts;
  if (count_in(variables, "SLURM_STEP_NUM_TASKS") > 1) {
    parts = {"slurm", value("SLURM_CLUSTER_NAME"), value("SLURM_JOB_ID"), value("SLURM_STEP_ID"),
             value("SLURM_RESTART_COUNT")};
  } else if (!value("PMIX_NAMESPACE").empty()) {
    parts = {"pmix", value("PMIX_NAMESPACE")};
  } else if (!value("MASTER_ADDR").empty()) {
    parts = {"torch", value("SLURM_JOB_ID"), value("TORCHELASTIC_RUN_ID"), value("MASTER_ADDR"),
             value("MASTER_PORT")};
  }
  return join(parts, " ");
}

}  // namespace crashrate
