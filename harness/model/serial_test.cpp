#include "model/serial.h"

#include <gtest/gtest.h>

#include "model/run.h"

namespace crashrate {
namespace {

TEST(StoredForm, OfPlacesIsThatOfEveryRelease) {
  const auto ending =
      from_text<Ending>(R"json({"printed_python": ["<module> (/a (b)/c:d.py:7)"], "processes": [{"threads":
      [{"frames": [{"source": "/s: t/x.cc:12", "inlined": ["operator() (/s/y.h:3)"]}, {"source": ""}]}]}]})json");
  EXPECT_EQ(ending.printed_python.at(0), (CodePlace{"<module>", "/a (b)/c:d.py", 7}));
  const auto& frames = ending.processes.at(0).threads.at(0).frames;
  EXPECT_EQ(frames.at(0).source, (SourceLine{"/s: t/x.cc", 12}));
  EXPECT_EQ(frames.at(0).inlined.at(0), (CodePlace{"operator()", "/s/y.h", 3}));
  EXPECT_EQ(frames.at(1).source, SourceLine{});
  EXPECT_EQ(from_text<Ending>(to_text(ending)).processes.at(0).threads.at(0).frames, frames);
}

TEST(StoredForm, OfOwnersIsThatOfEveryRelease) {
  const auto conditions = from_text<Conditions>(
      R"json({"libraries": [{"path": "/a", "package": "libc6 2.36-9+deb12u14 (dpkg)"}, {"path": "/b", "package": ""}]})json");
  EXPECT_EQ(conditions.libraries.at(0).package, (InstalledPackage{"libc6", "2.36-9+deb12u14", "dpkg"}));
  EXPECT_FALSE(conditions.libraries.at(1).package.has_value());
  EXPECT_EQ(from_text<Conditions>(to_text(conditions)).libraries, conditions.libraries);
}

}  // namespace
}  // namespace crashrate
