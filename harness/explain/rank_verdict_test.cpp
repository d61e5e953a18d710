#include "explain/rank_verdict.h"

#include <csignal>

#include "explain/ending.h"
#include "explain/flight_record.h"
#include "explain/rank_processes.h"
#include "report/rank_text.h"
#include "testing/sandbox.h"
#include "workflows/node_part.h"

namespace crashrate {
namespace {

/// A rank with the calls "a" to "z" of the group of all, each of its own line and size; "A" is "a" with
/// another size. Those after a "|" have not ended.
RankRecord rank_with(std::int64_t rank, std::string_view calls, Activity activity = Activity::communicates,
                     const std::string& group = "0") {
  std::vector<FlightEntry> entries;
  std::string made;
  for (bool has_ended = true; const char call : calls) {
    has_ended &= call != '|';
    if (call == '|') continue;
    made += call;
    entries.push_back({std::ssize(made), "nccl:all_reduce", group, group == "0" ? "default_pg" : "",
                       std::ssize(made), false, has_ended});
  }
  const auto detail = [&](std::size_t index) {
    return FlightDetail{{{static_cast<std::uint64_t>(made[index]), "Float"}},
                        {{"step", "/job/train.py", made[index] | ' '}}};
  };
  return {rank, {activity}, condense(entries, detail, {})};
}

JobPart job_with(const Strings& calls) {
  JobPart job{std::ssize(calls)};
  for (const auto& own : calls)
    job.ranks.push_back(rank_with(std::ssize(job.ranks), own,
                                  contains(own, "|") ? Activity::communicates : Activity::reads_pipe));
  return job;
}

JobPart job_standing(const std::vector<Stand>& stands) {
  JobPart job{std::ssize(stands)};
  for (const auto& stand : stands) job.ranks.push_back({std::ssize(job.ranks), stand});
  return job;
}

Stand in_call(const std::string& call, int line = 1) {
  return {Activity::communicates, call, {"step", "/job/train.py", line}};
}

void expect_verdict(const JobPart& job, const Ranks& ranks, std::optional<RankMistake> mistake) {
  const RankVerdict verdict = judge_ranks(job);
  EXPECT_EQ(verdict.ranks, ranks);
  EXPECT_EQ(verdict.fault ? std::optional(verdict.fault->mistake) : std::nullopt, mistake);
}

TEST(Recorders, TellEachMistakeFromTheOthers) {
  expect_verdict(job_with({"aba|b", "aba|a", "aba|b"}), {1}, RankMistake::skipped);
  expect_verdict(job_with({"aba|b", "aba|b", "aba|xb"}), {2}, RankMistake::extra);
  expect_verdict(job_with({"aba|B", "aba|b", "aba|b"}), {0}, RankMistake::mismatch);
  expect_verdict(job_with({"aba|b", "aba", "aba|b"}), {1}, RankMistake::absent);
  JobPart job = job_with({"aba|b", "aba", "aba|b"});
  job.ranks[1].stand = {Activity::ended};
  expect_verdict(job, {1}, RankMistake::left);
}

TEST(Recorders, BlameNobodyWithoutAMajority) {
  expect_verdict(job_with({"a|b", "a|B"}), {}, RankMistake::mismatch);
  expect_verdict(job_with({"a|b", "a|b", "a|B", "a|B"}), {}, RankMistake::mismatch);
  expect_verdict(job_with({"a|b", "a|b", "a|b"}), {}, {});
  expect_verdict(job_with({"a|b", "a"}), {1}, RankMistake::absent);
}

TEST(Recorders, ARankThatWaitsInAnotherGroupIsNotTheCulprit) {
  JobPart job = job_with({"a|b", "a", "a", "a|b"});
  for (const auto& [rank, calls] : {std::pair(1, "a|a"), std::pair(2, "a")}) {
    job.ranks[rank].flight->groups.push_back(rank_with(rank, calls, {}, "pair").flight->groups.at(0));
  }
  job.ranks[1].stand = in_call("all_reduce");
  expect_verdict(job, {2}, RankMistake::absent);
}

TEST(Recorders, StagesThatDifferByDesignAreNoMistake) {
  expect_verdict({4,
                  {},
                  {rank_with(0, "a|a", Activity::communicates, "first"),
                   rank_with(1, "a|a", Activity::communicates, "first"),
                   rank_with(2, "bb|c", Activity::communicates, "second"),
                   rank_with(3, "bb|c", Activity::communicates, "second")}},
                 {}, {});
}

TEST(Recorders, ASlowRankIsNoHang) {
  JobPart job = job_with({"aba|b", "aba", "aba|b"});
  std::tie(job.ranks[1].flight->idle, job.ranks[1].flight->usual_gap) = std::pair(Seconds(50), Seconds(40));
  expect_verdict(job, {}, {});
  job.ranks[1].flight->idle = Seconds(500);
  expect_verdict(job, {1}, RankMistake::absent);
}

TEST(Stacks, NameTheFewThatAreNotWhereMostAre) {
  const Stand reduces = in_call("all_reduce");
  const Stand reads{Activity::reads_pipe};
  expect_verdict(job_standing({reduces, reads, reduces}), {1}, RankMistake::absent);
  expect_verdict(job_standing({in_call("barrier"), reduces, reduces}), {0}, RankMistake::mismatch);
  expect_verdict(job_standing({reduces, reads}), {}, {});
  expect_verdict(job_standing({reduces, reduces, in_call("all_reduce", 9)}), {}, {});
  expect_verdict(job_standing({in_call("recv"), in_call("send"), in_call("recv")}), {}, {});
  JobPart with_unseen = job_standing({reduces, reads, reduces});
  with_unseen.size = 4;
  expect_verdict(with_unseen, {}, {});
}

TEST(Stacks, FitOneScreenForAnyNumberOfRanks) {
  std::vector<Stand> stands(4096, in_call("all_reduce"));
  for (int rank = 0; rank < 1000; ++rank) stands[2 * static_cast<std::size_t>(rank)].place.line = rank + 2;
  stands[4001] = {Activity::sleeps};
  const std::string text = doc::to_terminal(rank_table(hang_by(judge_ranks(job_standing(stands)), {}), 6));
  EXPECT_THAT(split(text, "\n"), testing::SizeIs(testing::Le(8)));
  EXPECT_THAT(text, testing::ContainsRegex("rank 4001 +sleeps +<-"));
}

RankProcess ranked(int pid, int parent, std::int64_t rank, RankSource source,
                   std::optional<ExitStatus> exit = {}) {
  return {pid, parent, {rank, 0, source}, {}, exit, Seconds(pid)};
}

TEST(Members, ALauncherIsNoRankAndAWorkerIsItsRanks) {
  const JobRanks ranks =
      ranks_in({.ranked = {ranked(1, 0, 0, RankSource::slurm), ranked(2, 1, 0, RankSource::torch),
                           ranked(3, 1, 1, RankSource::torch), ranked(4, 3, 1, RankSource::torch)}});
  EXPECT_EQ(ranks.by_pid, (std::map<int, std::int64_t>{{2, 0}, {3, 1}, {4, 1}}));
  EXPECT_EQ(ranks.members.at(1).main.pid, 3);
}

TEST(Members, OneThatHasLeftItsGroupHasTheRankOfItsPlaceInOrder) {
  const JobRanks ranks =
      ranks_in({.ranked = {ranked(2, 1, 4, RankSource::torch), ranked(3, 1, 5, RankSource::torch),
                           ranked(4, 1, Membership::forgotten, RankSource::torch),
                           ranked(9, 8, Membership::forgotten, RankSource::torch)}});
  EXPECT_EQ(ranks.by_pid, (std::map<int, std::int64_t>{{2, 4}, {3, 5}, {4, 6}}));
}

TEST(Members, AKillIsForLackOfMemoryOnlyIfLinuxHasCountedOne) {
  Snapshot job{.exit = {1},
               .ranked = {ranked(5, 1, 0, RankSource::torch, ExitStatus{{}, SIGTERM}),
                          ranked(3, 1, 1, RankSource::torch, ExitStatus{{}, SIGKILL})}};
  EXPECT_EQ(ending_of(job).ranks, Ranks{1});
  EXPECT_EQ(ending_of(job).shortage, Shortage::none);
  job.has_memory_kill = true;
  EXPECT_EQ(ending_of(job).shortage, Shortage::host_kill);
}

TEST(Members, RanksThatFailWhileAnotherIsLateAreNotCalledFirst) {
  Snapshot job{.exit = {1}, .is_traced = true};
  for (const JobPart part = job_with({"aab", "aa"}); const auto& record : part.ranks) {
    const bool is_late = record.rank == 1;
    job.ranked.push_back(ranked(is_late ? 3 : 2, 1, record.rank, RankSource::torch,
                                is_late ? ExitStatus{{}, SIGTERM} : ExitStatus{9}));
    job.ranked.back().flight = record.flight;
  }
  job.ranked[1].flight->idle = Seconds(60);
  EXPECT_EQ(ending_of(job).ranks, Ranks{});
  job.ranked[1].flight->idle = Seconds(0);
  EXPECT_EQ(ending_of(job).ranks, Ranks{0});
}

TEST(Nodes, SlurmsShortFormIsSpeltOut) {
  EXPECT_THAT(nodes_in("gpu[09-10,7],login,r[1-2]n[1]"),
              ElementsAre("gpu09", "gpu10", "gpu7", "login", "r1n1", "r2n1"));
}

}  // namespace
}  // namespace crashrate
