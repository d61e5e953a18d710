#include <ucontext.h>

#include "os/ptrace.h"
#include "snapshot/process_reader.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

/// A source that needs no ptrace and no living thread: a copy of one stack of this process, as a core would
/// hold.
class CopiedStack final : public ProcessImage {
 public:
  [[gnu::noinline]] void copy_own_stack() {
    ucontext_t context{};
    getcontext(&context);
    registers_ = os::Registers::from(context.uc_mcontext);
    stack_ = os::ptrace::read_bytes(getpid(), registers_.sp(), 1 << 16);
  }

  std::string read(std::uint64_t address, std::size_t size) const override {
    const std::uint64_t at = address - registers_.sp();
    return at < stack_.size() ? stack_.substr(at, size) : os::ptrace::read_bytes(getpid(), address, size);
  }
  std::optional<os::Registers> registers(int /*thread*/) const override { return registers_; }
  const std::vector<os::proc::Mapping>& mappings() const override { return mappings_; }
  Process outline() const override { return {.pid = 7}; }
  std::string program() const override { return ""; }

 private:
  std::vector<os::proc::Mapping> mappings_ = os::proc::mappings(getpid());
  os::Registers registers_;
  std::string stack_;
};

[[gnu::noinline]] void call_that_has_returned(CopiedStack& image) {
  image.copy_own_stack();
}

TEST(ProcessImages, OfAnySourceAreReadAlike) {
  CopiedStack image;
  call_that_has_returned(image);
  Symbols symbols;
  ProcessReader reader(image, symbols);
  reader.find_cause({7, SIGSEGV, image.registers(7), 0});
  const Thread culprit = std::move(reader).finish().process.threads.at(0);
  EXPECT_TRUE(culprit.is_main && culprit.is_culprit);
  EXPECT_THAT(culprit.frames.at(1).function, HasSubstr("call_that_has_returned"));
  EXPECT_THAT(culprit.frames.at(2).function, HasSubstr("OfAnySourceAreReadAlike"));
}

using LiveImages = Sandbox;

TEST_F(LiveImages, AStackLeadsThroughALibraryThatWasDeletedAndThroughTheVdso) {
  write("gone.c", R"(#include <time.h>
#include <unistd.h>
void inner(void) { unlink("libgone.so"); clock_gettime(CLOCK_MONOTONIC_COARSE, (void*)8); *(volatile int*)0 = 1; })");
  write("main.c", "void inner(void); int main(void) { inner(); return 1; }");
  ASSERT_EQ(execute({"cc", "-O2", "-shared", "-fPIC", "gone.c", "-o", "libgone.so"}).code, 0);
  ASSERT_EQ(execute({"cc", "main.c", "./libgone.so", "-o", "main"}).code, 0);
  const std::string frames = run({"-n", "1", "--", "./main"}).result()["signatures"][0]["frames"].dump();
  EXPECT_THAT(frames, testing::ContainsRegex("vdso.*libgone.so .deleted.*\"function\":\"main\""));
}

}  // namespace
}  // namespace crashrate
