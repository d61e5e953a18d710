#include "explain/signature.h"

#include <gtest/gtest.h>

#include <csignal>

namespace crashrate {
namespace {

Ending crash_through(std::vector<Frame> frames) {
  return {.outcome = Outcome::crashed,
          .signal = SIGABRT,
          .processes = {{.threads = {{.is_culprit = true, .frames = std::move(frames)}}}}};
}

TEST(PlainName, KeepsOnlyWhatSurvivesARebuild) {
  for (const auto& [full, plain] : Variables{
           {"at::native::stft(at::Tensor const&, std::optional<long>)", "at::native::stft"},
           {"void c10::Box<std::pair<int, int> >::call<float>(int) const [clone .cold]", "c10::Box::call"},
           {"(anonymous namespace)::run(int)::{lambda(int)#2}::operator()(int) const",
            "(anonymous namespace)::run::{lambda}::operator()"},
           {"bool ns::operator< <int>(int, int)", "ns::operator<"},
           {"operator delete(void*)", "operator delete"},
           {"void at::<unnamed>::renorm_kernel<float>(T1 *)", "at::<unnamed>::renorm_kernel"},
           {"take_gil.part.0", "take_gil"},
       }) {
    EXPECT_EQ(plain_name(full), plain);
  }
}

TEST(Signature, LooksPastAbortTerminateAndTheUnwinder) {
  const Frame telling{"/a/libarrow.so.20", 0x10, "arrow::Buffer::~Buffer()"};
  const Ending noisy = crash_through({{"/lib/libc.so.6", 1},
                                      {"/lib/libc.so.6", 2, "abort"},
                                      {"/x/app", 3, "std::terminate()"},
                                      {"/lib/libgcc_s.so.1", 4},
                                      {"/x/python", 5, "PyGILState_Ensure"},
                                      telling});
  EXPECT_EQ(signature_of(noisy),
            signature_of(crash_through({{"/b/libarrow.so.25", 0x99, telling.function}})));
  EXPECT_NE(signature_of(noisy), signature_of(crash_through({{telling.path, 0x10, "arrow::Pool::Free()"}})));
}

TEST(Signature, UsesOffsetsOnlyWhereThereAreNoNames) {
  const Frame named{"/libcufft.so.12", 0x9, "cufftXtMakePlanMany"};
  EXPECT_NE(signature_of(crash_through({{"/libcuda.so.1", 0x1}})),
            signature_of(crash_through({{"/libcuda.so.1", 0x2}})));
  const Frame main{"/app", 0x9, "main"};
  EXPECT_NE(signature_of(crash_through({{"/libs.so", 0x1}, main})),
            signature_of(crash_through({{"/libs.so", 0x2}, main})));
  EXPECT_EQ(signature_of(crash_through({{"/libcuda.so.530", 0x1}, named})),
            signature_of(crash_through({{"/libcuda.so.580", 0x2}, {"/libcuda.so.580", 0x3}, named})));
}

}  // namespace
}  // namespace crashrate
