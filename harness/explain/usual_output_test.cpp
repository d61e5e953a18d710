#include "explain/usual_output.h"

#include <random>

#include "testing/sandbox.h"

namespace crashrate {
namespace {

/// The number of the first wrong line; 0 for none, and -1 if nothing can be learnt.
std::int64_t wrong_line_in(const std::vector<Strings>& plain, const Strings& lines) {
  const UsualOutput usual = learn_output(plain);
  return usual.problem.empty() ? first_wrong_line(usual, lines, true).value_or(WrongLine{}).number : -1;
}

bool differs(const std::string& usual, const std::string& seen) {
  return wrong_line_in({{usual}, {usual}, {usual}}, {seen}) != 0;
}

TEST(UsualOutput, RoundingAndWhatIsChanceAreNoDifference) {
  EXPECT_FALSE(differs("loss 0.6931471824645996", "loss 0.6931472420692444"));
  EXPECT_FALSE(differs("loss 0.6931", "loss 0.6932"));
  EXPECT_FALSE(differs("[00:01<00:00, 45.1it/s, loss=0.5] Time 0.306 ( 0.336) tokens/s 5",
                       "[00:02<00:00, 9.2it/s, loss=0.5] Time 0.9 ( 0.7) tokens/s 9"));
  EXPECT_FALSE(differs("tensor([ 0.0000, 1.5000])", "tensor([-0.0000,  1.5000])"));
  EXPECT_FALSE(
      differs("2027-01-02 10:00:59,123 loss 0.25 (12.5 it/s, 80ms) time=3.1 /tmp/a1/x 0x7f0000001000",
              "2027-01-03 10:01:00,007 loss 0.25 (9.75 it/s, 103ms) time=12 /tmp/zz/y 0x7fff00002000"));
}

TEST(UsualOutput, AnyOtherChangeIsOne) {
  for (const auto& [usual, seen] : Variables{{"loss 0.6931", "loss 0.6941"},
                                             {"loss 0.25", "loss nan"},
                                             {"accuracy 0.5", "accuracy 0.6"},
                                             {"sum 2457600.0", "sum 2457601.0"},
                                             {"count 123456789", "count 123456788"},
                                             {"hash 12345678901234567890", "hash 12345678901234567891"},
                                             {"md5 3e5f00aa", "md5 3e5f00ab"},
                                             {"crc 0x1a2b3c4d", "crc 0x1a2b3c4e"},
                                             {"lr 1e-07", "lr 5e-07"},
                                             {"wrong: []", "wrong: [3]"},
                                             {"loss 2.0 tokens/s 50012", "loss 9.0 tokens/s 50012"},
                                             {"loss 1.0 min 0.1", "loss 4.0 min 0.1"},
                                             {"loss_l1:11.1000", "loss_l1:44.1000"},
                                             {"5 steps 1.5", "6 steps 1.5"}})
    EXPECT_TRUE(differs(usual, seen)) << seen;
}

TEST(UsualOutput, WrongTrialsAmongThePlainOnesAreNotTakenForNoise) {
  std::vector<Strings> plain;
  for (const char* loss :
       {"1.000001", "1.7", "1.000003", "0.999998", "1.2", "1.000002", "nan", "0.999999", "1.01"})
    plain.push_back({"step 1 loss 2.5", fmt::format("step 2 loss {}", loss)});
  EXPECT_EQ(wrong_line_in(plain, plain[0]), 0);
  EXPECT_EQ(wrong_line_in(plain, plain[8]), 2);
  EXPECT_EQ(wrong_line_in(plain, {plain[0][0]}), 2);
  EXPECT_FALSE(first_wrong_line(learn_output(plain), {plain[0][0], "ValueError: no loss"}, false));
}

TEST(UsualOutput, NewWordingIsToldFromANewNumber) {
  const Strings usual{"loss 1.5", "loss 0.5"};
  const UsualOutput learnt = learn_output({usual, usual, usual});
  EXPECT_TRUE(first_wrong_line(learnt, {"loss: 1.5", "loss: 0.5"}, true).value().is_wording);
  EXPECT_EQ(first_wrong_line(learnt, {"loss: 1.5", "loss: 0.7"}, true).value().number, 2);
}

TEST(UsualOutput, ALineWithNoNumberIsNotBlamedForTheWordingOfAnother) {
  const Strings usual{"loss 1.5", "loss done"};
  const auto wrong = first_wrong_line(learn_output({usual, usual, usual}), {"loss: 1.5", "loss done"}, true);
  EXPECT_EQ(wrong.value().number, 1);
  EXPECT_TRUE(wrong.value().is_wording);
}

TEST(UsualOutput, RanksMayPrintInAnyOrder) {
  const Strings usual{"rank 0 loss 1.5", "rank 1 loss 2.5", "rank 0 loss 0.5"};
  const std::vector<Strings> plain{usual, {usual[1], usual[0], usual[2]}, {usual[0], usual[2], usual[1]}};
  EXPECT_EQ(wrong_line_in(plain, plain[1]), 0);
  EXPECT_EQ(wrong_line_in(plain, {usual[1], usual[0], "rank 0 loss 2.5"}), 3);
  EXPECT_EQ(wrong_line_in({{"loss 1.5", "loss 2.5"}, {"loss 2.5", "loss 1.5"}, {"loss 1.5", "loss 2.5"}},
                          {"loss 2.5", "loss 1.5"}),
            0);
}

TEST(UsualOutput, TrialsWithNoSeedTeachNothing) {
  EXPECT_THAT(learn_output({{"loss 0.31"}, {"loss 0.52"}, {"loss 0.44"}}).problem,
              HasSubstr("needs a fixed seed"));
  EXPECT_THAT(learn_output({{"a"}, {"b"}, {"c"}}).problem, HasSubstr("as in \"a\" and \"c\""));
  EXPECT_THAT(
      learn_output({{"2.301", "1.101", "0.301"}, {"2.309", "1.301", "0.501"}, {"2.294", "1.201", "0.401"}})
          .problem,
      HasSubstr("seed"));
  EXPECT_THAT(learn_output({{"loss nan"}, {"loss 0.5"}, {"loss nan"}}).problem, HasSubstr("--check-nan"));
  EXPECT_THAT(learn_output({{}, {}, {}}).problem, HasSubstr("no line"));
}

/// A model of training: rounding sets in at a random step, and grows at a rate that differs between trials.
TEST(UsualOutput, NoiseThatGrowsRaisesNoAlarmAndAJumpDoes) {
  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  const auto trial = [&](double jump) {
    Strings lines;
    const double growth = 1.5 + (0.05 * normal(random));
    double drift = 0;
    for (int step = 0; step < 24; ++step) {
      drift = (drift * growth) + (random() % 3 == 0 ? 1e-7 * normal(random) : 0);
      add_to(lines, "loss {:.7f}", (1 + drift + (step == 5 ? jump : 0)) / (1 + step));
    }
    return lines;
  };
  for (int program = 0; program < 10; ++program) {
    std::vector<Strings> plain(9);
    std::ranges::generate(plain, [&] { return trial(0); });
    const UsualOutput usual = learn_output(plain);
    for (int count = 0; count < 10; ++count) EXPECT_FALSE(first_wrong_line(usual, trial(0), true));
    EXPECT_EQ(first_wrong_line(usual, trial(0.01), true).value_or(WrongLine{}).number, 6);
  }
}

}  // namespace
}  // namespace crashrate
