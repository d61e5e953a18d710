#include "workflows/node_part.h"

#include "base/pattern.h"
#include "explain/rank_ending.h"
#include "os/machine.h"
#include "os/variables.h"
#include "snapshot/rank_reader.h"

namespace crashrate {
namespace {

constexpr std::size_t most_nodes = 1 << 16;

/// The first pair of brackets is filled in, and then the next.
void add_nodes(const std::string& form, Strings& nodes) {
  static const Pattern bracketed(R"(^([^\[]*)\[([0-9,-]+)\](.*)$)");
  const auto parts = bracketed.search(form);
  if (!parts) {
    nodes.push_back(form);
    return;
  }
  for (const auto& range : split(parts->at(2), ",")) {
    const Strings ends = split(range, "-");
    if (ends.empty()) continue;
    for (auto number = to_integer(ends.front()).value_or(0);
         number <= to_integer(ends.back()) && nodes.size() < most_nodes; ++number)
      add_nodes(fmt::format("{}{:0{}}{}", parts->at(1), number, ends.front().size(), parts->at(3)), nodes);
  }
}

}  // namespace

NodePart part_seen(const Sighting& seen, const Ending& ending, std::string job_name) {
  const bool is_named = !job_name.empty();
  if (!is_named) job_name = job_name_in(seen.variables);
  for (const auto& variables : seen.more_variables) {
    if (job_name.empty()) job_name = job_name_in(variables);
  }
  JobPart ranks = job_name.empty() ? JobPart{} : part_of(seen.job);
  if (ranks.ranks.empty()) return {};
  const std::string slurms_name = os::lookup(seen.variables, "SLURMD_NODENAME");
  const bool may_recur = !is_named && job_name.starts_with("torch");
  const Seconds now = unix_now();
  return {.job = fingerprint({job_name}),
          .node = slurms_name.empty() ? os::host_name() : slurms_name,
          .all_nodes = os::lookup(seen.variables, "SLURM_STEP_NODELIST"),
          .ranks = std::move(ranks),
          .outcome = ending.outcome,
          .failed = ending.places.empty() && !ending.rank_fault ? ending.ranks.value_or(Ranks{}) : Ranks{},
          .bug = ending.bug.id,
          .began = now - seen.duration,
          .ended = may_recur ? std::optional(now) : std::nullopt};
}

Strings nodes_in(std::string_view list) {
  static const Pattern name(R"((?:[^,\[]|\[[^\]]*\])+)");
  Strings nodes;
  std::ignore = name.replace(list, [&](const Strings& found) {
    add_nodes(found.front(), nodes);
    return "";
  });
  return nodes;
}

}  // namespace crashrate
