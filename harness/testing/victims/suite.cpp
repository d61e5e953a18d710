// A model of a GoogleTest suite. One test leaves a pointer null, and another then follows it, in one trial of
// $ONE_IN.

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

namespace {

int value = 0;
int* shared = &value;

long number_in(const char* name, long usual) {
  const char* text = std::getenv(name);
  return text == nullptr ? usual : std::strtol(text, nullptr, 10);
}

template <typename Number>
class Typed : public testing::Test {};
using Numbers = testing::Types<int, float>;
TYPED_TEST_SUITE(Typed, Numbers, );

TYPED_TEST(Typed, Resets) {
  if (std::is_same_v<TypeParam, float>) shared = nullptr;
}

class Cache : public testing::TestWithParam<int> {};

TEST_P(Cache, Works) {
  if (GetParam() == 411 && number_in("CRASHRATE_SEED", 0) % number_in("ONE_IN", 1) == 0) ++*shared;
}
INSTANTIATE_TEST_SUITE_P(Sizes, Cache, testing::Range(0, 497));

TEST(ADeathTest, Aborts) {
  EXPECT_DEATH(std::abort(), "");
}

TEST(DISABLED_Captured, Forks) {
  testing::internal::CaptureStderr();
  if (fork() == 0) std::abort();
  wait(nullptr);
  testing::internal::GetCapturedStderr();
}

class Late : public testing::Test {
 public:
  static void SetUpTestSuite() { ++*shared; }
};
TEST_F(Late, DISABLED_Follows) {}

}  // namespace
