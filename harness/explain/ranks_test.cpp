#include "explain/ranks.h"

#include <gmock/gmock.h>

namespace crashrate {
namespace {

RankState waiting(std::int64_t rank, const Collective& call = {7, "ALLREDUCE", "4"},
                  const std::string& group = "all") {
  return {.rank = rank, .group = group, .is_everyone = group == "all", .waits_in = call};
}

RankState behind(std::int64_t rank, const std::string& group = "all") {
  return {.rank = rank, .group = group, .last_started = 6};
}

std::string odd_among(const std::vector<RankState>& states, const Ranks& heard = {}) {
  const auto odd = find_odd_ranks(states, heard);
  return odd ? fmt::format("{}: {}", name_of(odd->fault.mistake), ranks_text(odd->ranks)) : "";
}

TEST(OddRanks, AreThoseThatNeverStartedTheCollective) {
  EXPECT_EQ(odd_among({waiting(0), behind(1), waiting(2)}), "absent: rank 1");
  EXPECT_EQ(odd_among({waiting(0), behind(1), behind(2)}), "") << "rank 0 may have made a call too many";
  EXPECT_EQ(odd_among({waiting(0), behind(1, "other"), waiting(2)}), "");
}

TEST(OddRanks, LeaveOutOneThatWaitsInAnotherGroup) {
  const std::vector states{
      waiting(0), behind(1), behind(2), waiting(3), waiting(1, {7, "ALLGATHER"}, "pair"), behind(2, "pair")};
  EXPECT_EQ(odd_among(states), "absent: rank 2");
}

TEST(OddRanks, AreAMinorityWithAnotherCall) {
  EXPECT_EQ(odd_among({waiting(0), waiting(1, {7, "ALLREDUCE", "1"}), waiting(2)}), "mismatch: rank 1");
  EXPECT_EQ(odd_among({waiting(0, {8, "ALLGATHER"}), waiting(1), waiting(2)}), "mismatch: rank 0");
  EXPECT_EQ(odd_among({waiting(0), waiting(1, {7, "BROADCAST"})}), "mismatch: no rank");
  EXPECT_EQ(odd_among({waiting(0), waiting(1), waiting(2)}, {0, 1, 2}), "");
}

TEST(OddRanks, AllowCallsThatDifferByDesign) {
  EXPECT_EQ(odd_among({waiting(0, {7, "SEND"}), waiting(1, {7, "RECV"}), waiting(2, {7, "RECV"})}), "");
  EXPECT_EQ(odd_among({waiting(0, {7, "ALLTOALL", "1"}), waiting(1, {7, "ALLTOALL", "2"}),
                       waiting(2, {7, "ALLTOALL", "2"})}),
            "");
  EXPECT_EQ(
      odd_among({waiting(0, {8, "ALLREDUCE"}), waiting(1, {7, "BROADCAST"}), waiting(2, {7, "BROADCAST"})}),
      "");
}

TEST(OddRanks, IncludeOnlyALoneSilence) {
  EXPECT_EQ(odd_among({waiting(0), waiting(2)}, {0, 1, 2}), "silent: rank 1");
  EXPECT_EQ(odd_among({waiting(0), waiting(2)}, {0, 1, 2, 3}), "");
  EXPECT_EQ(odd_among({waiting(0)}, {0, 1}), "");
  EXPECT_EQ(odd_among({waiting(0, {7}, "pair"), waiting(2, {7}, "pair")}, {0, 1, 2}), "");
}

TEST(Symptoms, TellAnErrorOfItsOwnFromAConsequence) {
  const std::vector<CodePlace> in_collective{{"barrier", "/venv/torch/distributed/distributed_c10d.py", 9}};
  EXPECT_EQ(symptom_in("RuntimeError: new words for a lost peer", in_collective), Symptom::lost_peer);
  EXPECT_EQ(symptom_in("TypeError: expected a tensor", in_collective), Symptom::own);
  EXPECT_EQ(symptom_in("RuntimeError: shapes cannot be multiplied", {}), Symptom::own);
  EXPECT_EQ(symptom_in("RuntimeError: DataLoader timed out after 5 seconds", {}), Symptom::own);
}

TEST(RanksText, FitsOneLine) {
  EXPECT_EQ(ranks_text({0, 2, 3, 4}), "ranks 0 and 2 to 4");
  EXPECT_EQ(ranks_text({0, 1, 3, 5, 7, 9, 11, 13, 15, 17}), "ranks 0, 1, 3, 5, 7, 9, 11, 13 and 2 more");
}

}  // namespace
}  // namespace crashrate
