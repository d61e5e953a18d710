#include "supervise/capture.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

namespace crashrate {
namespace {

std::string sticky_error_in(const std::string& line) {
  return find_sticky_error(line).value_or(StickyError{}).name;
}

TEST(StickyErrors, AreFoundAsEachLibraryPrintsThem) {
  EXPECT_EQ(sticky_error_in("RuntimeError: CUDA error: an illegal memory access was encountered"),
            "cudaErrorIllegalAddress");
  EXPECT_EQ(sticky_error_in("torch.AcceleratorError: CUDA error: misaligned address"),
            "cudaErrorMisalignedAddress");
  EXPECT_EQ(sticky_error_in("CUDADriverError: CUDA_ERROR_LAUNCH_FAILED"), "cudaErrorLaunchFailure");
  EXPECT_EQ(sticky_error_in("CUDARuntimeError: cudaErrorAssert"), "cudaErrorAssert");
  EXPECT_EQ(sticky_error_in("cuda runtime error (700) at x.cu:3"), "cudaErrorIllegalAddress");
  EXPECT_EQ(sticky_error_in("CUDA error at x.cu:12 code=715"), "cudaErrorIllegalInstruction");
  EXPECT_EQ(sticky_error_in("Cuda failure 911"), "cudaErrorExternalDevice");
  EXPECT_EQ(sticky_error_in("cudaStatus = 719"), "cudaErrorLaunchFailure");
  EXPECT_EQ(sticky_error_in("misaligned address"), "cudaErrorMisalignedAddress");
}

TEST(StickyErrors, AreNotFoundInLookalikes) {
  for (const char* line : {"CUDA error: out of memory", "CUDA error 701", "CUDA error 7001", "cuda: step 700",
                           "a.c:3: load of misaligned address 0x1 for type 'int'",
                           "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions."}) {
    EXPECT_EQ(sticky_error_in(line), "") << line;
  }
}

RC_GTEST_PROP(Capture, KeepsBothEndsAndSearchesAllHoweverReadsAreCut, ()) {
  const std::string before(*rc::gen::resize(100, rc::gen::inRange(0, 200'000)), 'a');
  const std::string after(*rc::gen::resize(100, rc::gen::inRange(0, 200'000)), 'z');
  const std::string all = before + " the marker, CUDA error: unspecified launch failure " + after;
  const auto read_size = *rc::gen::inRange<std::size_t>(5, 65536);

  Capture capture({"the marker", "absent"});
  for (std::size_t at = 0; at < all.size(); at += read_size)
    capture.add(std::string_view(all).substr(at, read_size));
  Snapshot job;
  const Strings texts_seen = std::move(capture).finish(job);

  const auto& [head, omitted, tail] = job.output;
  RC_ASSERT(texts_seen == Strings{"the marker"});
  RC_ASSERT(job.gpu_error.has_value());
  RC_ASSERT(all.starts_with(head) && all.ends_with(tail));
  RC_ASSERT(head.size() + tail.size() == std::min(all.size(), Capture::head_size + Capture::tail_size));
  RC_ASSERT(head.size() + omitted + tail.size() == all.size());
}

}  // namespace
}  // namespace crashrate
