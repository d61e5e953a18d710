#include "workflows/joined_job.h"

#include "explain/rank_ending.h"
#include "explain/ranks.h"
#include "store/store.h"
#include "workflows/node_part.h"

namespace crashrate {
namespace {

struct StoredPart {
  fs::path store;
  std::string run;
  NodePart part;
};
using StoredParts = std::vector<StoredPart>;

NodePart part_in(const std::string& answer) {
  return from_text<nlohmann::json>(answer).at("answer").value("part", NodePart{});
}

/// A clock that is wrong can keep the parts of one job apart, and they are then reported as missing.
bool is_same_job(const NodePart& a, const NodePart& b) {
  return a.job == b.job && (!a.ended || !b.ended || (a.began < b.ended && b.began < a.ended));
}

/// The part of the run that was asked for is the first.
StoredParts parts_of_job(const Run& run, const NodePart& own, const std::vector<fs::path>& stores) {
  StoredParts parts{{stores.front(), run.id, own}};
  std::set ids{run.id};
  for (const auto& store : stores) {
    Store::open(store).for_each_answer_with("watch", own.job,
                                            [&](const std::string& id, const std::string& answer) {
                                              if (!ids.insert(id).second) return;
                                              if (NodePart part = part_in(answer); is_same_job(part, own))
                                                parts.push_back({store, id, std::move(part)});
                                            });
  }
  return parts;
}

/// A node on which no rank was ever seen has only its task, which was to launch some.
void drop_bare_tasks(StoredParts& parts) {
  const JobPart& best = std::ranges::max_element(parts, {}, [](const StoredPart& one) {
                          return one.part.ranks.source;
                        })->part.ranks;
  for (const std::int64_t size = best.size; auto& [store, run, part] : parts) {
    if (part.ranks.source != RankSource::slurm || part.ranks.size == size) continue;
    part.ranks = {};
    part.failed.clear();
  }
}

JobPart all_ranks_in(const StoredParts& parts) {
  JobPart job;
  for (const auto& [store, run, part] : parts) {
    job.size = std::max(job.size, part.ranks.size);
    job.ranks.insert(job.ranks.end(), part.ranks.ranks.begin(), part.ranks.ranks.end());
  }
  std::ranges::sort(job.ranks, {}, &RankRecord::rank);
  return job;
}

/// Those with a failure of their own. A kill may be a launcher's answer to any other.
std::vector<const StoredPart*> failed_parts(const StoredParts& parts) {
  std::vector<const StoredPart*> failed;
  for (const bool takes_kills : {false, true}) {
    for (const auto& one : parts) {
      if (!one.part.failed.empty() && (takes_kills || one.part.outcome != Outcome::killed))
        failed.push_back(&one);
    }
    if (!failed.empty()) break;
  }
  std::ranges::sort(failed, {}, [](const StoredPart* one) { return one->part.failed.front(); });
  return failed;
}

/// Null if no node has seen anything wrong.
const StoredPart* part_to_show(const StoredParts& parts, std::int64_t rank) {
  const StoredPart* shown = nullptr;
  for (const auto& one : parts) {
    if (one.part.outcome != Outcome::passed &&
        (shown == nullptr || contains(one.part.ranks.ranks, rank, &RankRecord::rank)))
      shown = &one;
  }
  return shown;
}

void add_notes(const StoredParts& parts, const JobPart& job, ArmDetails& details) {
  std::set<std::string> seen;
  for (const auto& one : parts) seen.insert(one.part.node);
  Strings missing = nodes_in(parts.front().part.all_nodes);
  std::erase_if(missing, [&](const std::string& node) { return seen.contains(node); });
  if (parts.size() > 1)
    add_to(details.notes, "This joins {} of one job, on {}.", counted(std::ssize(parts), "run"),
           counted(std::ssize(seen), "node"));
  if (missing.empty() && std::ssize(job.ranks) == job.size) return;
  Ranks unseen;
  for (std::int64_t rank = 0; rank < job.size; ++rank) {
    if (!std::ranges::binary_search(job.ranks, rank, {}, &RankRecord::rank)) unseen.push_back(rank);
  }
  add_to(details.notes,
         "There is no snapshot {}{}{}. A node that is down leaves none, and nor does one whose job still "
         "makes progress, or "
         "that has another store.",
         unseen.empty() ? "" : "of " + ranks_text(unseen),
         unseen.empty() || missing.empty() ? "" : ", and none ",
         missing.empty() ? "" : "from " + first_few(missing));
  details.nodes = std::move(missing);
}

void set_ranks_that_failed(const std::vector<const StoredPart*>& failed, Arm& arm) {
  Ranks ranks;
  for (const auto* one : failed) ranks.insert(ranks.end(), one->part.failed.begin(), one->part.failed.end());
  std::ranges::sort(ranks);
  const auto is_alike = [&](const StoredPart* one) { return one->part.bug == failed.front()->part.bug; };
  const bool are_alike = std::ranges::all_of(failed, is_alike);
  if (!are_alike)
    add_to(arm.details.notes,
           "There are different failures on {}, and nothing shows which came first. This is that of {}.",
           ranks_text(ranks), ranks_text(failed.front()->part.failed));
  arm.groups.at(0).ending.ranks = are_alike ? ranks : Ranks{};
}

}  // namespace

JoinedJob join_job(Run run, const std::vector<fs::path>& stores) {
  const NodePart own = run.search.kind == "watch" ? part_in(run.search.answer) : NodePart{};
  JoinedJob joined{std::move(run), stores.front()};
  if (own.job.empty()) return joined;
  StoredParts parts = parts_of_job(joined.run, own, stores);
  drop_bare_tasks(parts);
  const JobPart job = all_ranks_in(parts);
  if (const auto twice = std::ranges::adjacent_find(job.ranks, {}, &RankRecord::rank);
      twice != job.ranks.end()) {
    if (std::ssize(own.ranks.ranks) < own.ranks.size)
      add_to(joined.run.arms.at(0).details.notes,
             "It was not joined with other nodes' runs, because two have rank {}. Give each job a name of "
             "its own, "
             "with `watch --job`.",
             twice->rank);
    return joined;
  }
  const auto failed = failed_parts(parts);
  const RankVerdict verdict = judge_ranks(job);
  const StoredPart* shown = failed.empty() ? part_to_show(parts, leading_rank(verdict)) : failed.front();
  if (shown != nullptr && shown != parts.data())
    joined = {Store::open(shown->store).load_run(shown->run), shown->store};
  Arm& arm = joined.run.arms.at(0);
  add_notes(parts, job, arm.details);
  if (shown == nullptr || parts.size() == 1) return joined;
  Group& group = arm.groups.at(0);
  if (!failed.empty()) {
    set_ranks_that_failed(failed, arm);
  } else if (verdict.fault || !group.ending.places.empty()) {
    group.ending = ending_by_verdict(verdict, group.ending);
    group.bug = group.ending.bug.id;
  }
  return joined;
}

}  // namespace crashrate
