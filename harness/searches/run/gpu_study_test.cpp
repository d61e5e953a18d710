#include "testing/sandbox.h"

namespace crashrate {
namespace {

/// The levers on the GPU, against testing/victims/fake_streams.cpp.
class GpuLevers : public Sandbox {
 protected:
  GpuLevers() {
    pretend_gpus(1);
    set_variable("LD_LIBRARY_PATH", victim_path("streams"));
    write("site-packages/gpu.py", R"(import ctypes as c, sys
driver, fixed, main, side = c.CDLL("libcuda.so.1"), "--fixed" in sys.argv, c.c_void_p(0), c.c_void_p(64)
def new(value=None, call=driver.cuMemAlloc_v2):
    memory = c.POINTER(c.c_float)()
    call(c.byref(memory), c.c_size_t(512))
    if value is not None: memory[0] = value
    return memory
def pinned(value): return new(value, driver.cuMemAllocHost_v2)
def pool(memory, size):
    note = getattr(c.CDLL(None), "crashrate_note_block", None)
    if note: note(memory, c.c_long(size), None)
def double(to, source, stream=main, name=b"double"):
    driver.cuLaunchKernel(name, 1, 1, 1, 1, 1, 1, 0, stream, (c.c_void_p * 2)(c.addressof(to), c.addressof(source)), None)
def copy(to, source, stream=main): driver.cuMemcpyAsync(to, source, c.c_size_t(4), stream)
def wait(stream, other): driver.cuEventRecord(c.c_void_p(8), other); driver.cuStreamWaitEvent(stream, c.c_void_p(8), 0)
def finish(): driver.cuCtxSynchronize()
def check(value, right): print("result", value); sys.exit(0 if value == right else 3)
)");
    set_variable("PYTHONPATH", folder() / "site-packages");
  }

  /// Provokes it with no hint, and checks that its fixed form passes. The script's own lines start at 2.
  nlohmann::json explained(const std::string& script, const std::string& recipe, const Strings& flags = {}) {
    write("job.py", "from gpu import *\n" + script + "\n");
    const Reply reply = crashrate(concat({{"provoke", "--json", "-", "job.py"}, flags}));
    EXPECT_EQ(reply.json()["verdict"], "provoked") << reply.err;
    EXPECT_EQ(reply.json()["recipe"], recipe);
    EXPECT_EQ(reply.json()["plain"]["faults"]["count"], 0);
    words = reply.err + crashrate({"show"}).words();
    for (const char* any : {"late-stream", "gpu-poison"})
      EXPECT_EQ(run({"-n", "4", "--provoke", any, "job.py", "--", "--fixed"}).code, 0) << any;
    return reply.json()["provoked"]["signatures"].at(0);
  }

  static Strings sides_of(const nlohmann::json& fault) {
    Strings sides;
    for (const auto& side : fault["sides"])
      add_to(sides, "{} {} {}", side["location"]["line"].get<int>(), side["access"].get<std::string>(),
             side["stream"].get<std::string>());
    return sides;
  }

  std::string words;
};

TEST_F(GpuLevers, AMissingWaitIsNamedByItsWriterAndItsReaderAndNotByWhatBothOnlyRead) {
  const auto fault = explained(R"(weight, batch, out, other = new(3), new(0), new(0), new(0)
double(batch, weight, side, b"load")
double(other, weight)
if fixed: wait(main, side)
double(out, batch)
finish(); check(out[0], 12))",
                               "late-stream,stream=others");
  EXPECT_EQ(fault["cause"]["kind"], "stream-race");
  EXPECT_THAT(sides_of(fault), ElementsAre("3 writes 1", "6 reads default"));
  EXPECT_EQ(fault["location"]["line"], 6);
  EXPECT_THAT(words, HasSubstr("Make the default stream wait for stream 1 before the work at job.py:6"));
  EXPECT_THAT(words, testing::ContainsRegex("--match\\s+outcome:failed"));
}

TEST_F(GpuLevers, MemoryThatAPoolHandsOutTooSoonNeedsRecordStream) {
  const auto fault = explained(R"(one, two, block, out = new(1), new(2), new(), new(0); pool(block, 512)
double(block, one, side); wait(main, side)
double(out, block)
if fixed: finish()
pool(block, 0); pool(block, 512)
double(block, two, side)
finish(); print("result", out[0]))",
                               "late-stream,stream=default", {"--check-output", "result"});
  EXPECT_EQ(fault["outcome"], "wrong_result");
  EXPECT_THAT(sides_of(fault), ElementsAre("4 reads default", "7 writes 1"));
  EXPECT_THAT(fault["cause"]["advice"], HasSubstr("record_stream"));
}

TEST_F(GpuLevers, TheHostIsCaughtAsItRefillsOrReadsPinnedMemory) {
  const auto refilled = explained(R"(staging, batch = pinned(1), new()
copy(batch, staging)
if fixed: finish()
staging[0] = 2
finish(); check(batch[0], 1))",
                                  "late-stream,stream=default");
  EXPECT_THAT(sides_of(refilled), ElementsAre("3 reads default", "5 writes "));
  const auto read = explained(R"(answer = pinned(0)
copy(answer, new(5))
if fixed: finish()
value = answer[0]
finish(); check(value, 5))",
                              "late-stream,stream=default");
  EXPECT_THAT(read["cause"]["explanation"],
              HasSubstr("pinned memory at job.py:5, while the copy at job.py:3 has yet to write it"));
}

TEST_F(GpuLevers, ARaceThatDoesNoHarmIsNotTakenForTheCause) {
  const auto fault = explained(R"(unused, batch, out = pinned(0), new(0), new(0)
copy(unused, new(5), c.c_void_p(128)); unused[0]
double(batch, new(3), side)
if fixed: wait(main, side)
double(out, batch)
finish(); check(out[0], 12))",
                               "late-stream,stream=others");
  EXPECT_THAT(sides_of(fault), ElementsAre("4 writes 2", "6 reads default"));
}

TEST_F(GpuLevers, PoisonNamesTheAllocationAndWhatReadsIt) {
  const auto fault = explained(R"(scratch = new()
padded = new(0 if fixed else None)
out = new()
part = c.cast(c.addressof(padded.contents) + 4, c.POINTER(c.c_float)); double(part, new(1), name=b"fill_part")
double(out, padded, name=b"sum")
double(scratch, padded, name=b"later")
finish(); check(out[0], 0))",
                               "gpu-poison");
  EXPECT_EQ(fault["cause"]["kind"], "uninitialized-memory");
  EXPECT_THAT(sides_of(fault), ElementsAre("3 allocates ", "6 reads default"));
  EXPECT_EQ(fault["sides"][1]["kernel"], "sum");
}

TEST_F(GpuLevers, AReductionKeepsOnlyWhatStillPassesWithoutTheLever) {
  write("job.py", R"(from gpu import *
batch = new(0)
print("start")
double(batch, new(3), side)
out = new(0)
double(out, batch)
finish()
check(out[0], 12)
)");
  const Reply reply = crashrate({"reduce", "--lines", "job.py", "--provoke", "late-stream,stream=others",
                                 "--match", "outcome:failed", "--match", "text:result", "--json", "-"});
  const std::string script = reply.json()["script_text"];
  EXPECT_THAT(script, Not(HasSubstr("start")));
  write("small.py", script);
  EXPECT_EQ(run({"-n", "1", "small.py"}).code, 0) << script;
}

TEST_F(GpuLevers, AreSkippedWhereThereIsNoGpu) {
  pretend_gpus(0);
  EXPECT_THAT(crashrate({"run", "--provoke", "gpu-poison", "--", "true"}).words(),
              HasSubstr("gpu-poison needs a GPU"));
  EXPECT_EQ(crashrate({"run", "--provoke", "hold,stream=2", "--", "true"}).code, 2);
}

}  // namespace
}  // namespace crashrate
