#include "searches/reduce/reduce.h"

#include <rapidcheck/gtest.h>

#include <set>

#include "searches/reduce/minimize.h"
#include "testing/model_world.h"

namespace crashrate {
namespace {

RC_GTEST_PROP(Minimize, FindsTheItemsThatAreNeededAndAsksNothingTwice, ()) {
  const int size = *rc::gen::inRange(1, 60);
  const auto drawn = *rc::gen::container<Selection>(*rc::gen::inRange(0, 4), rc::gen::inRange(0, size));
  const std::set needed(drawn.begin(), drawn.end());
  std::set<Selection> asked;
  const Minimum minimum = minimize(size, [&](const Selection& selection) {
    RC_ASSERT(asked.insert(selection).second);
    return std::ranges::includes(selection, needed) ? Shows::fault : Shows::no_fault;
  });
  RC_ASSERT(std::ranges::equal(minimum.kept, needed));
}

TEST_F(ModelWorld, ReduceFindsAnOrderedPairBehindAnIntermittentFault) {
  Reduce search;
  search.plan.cases = cases_named({"all"}, 2);
  search.plan.cases[0].work.imports = {"a", "b", "c", "d", "e"};
  const auto run = carry_out(search, [](const std::string& imports, auto number) {
    return crash_if(contains(imports, "d") && imports.find('b') < imports.find('d') && number % 3 == 0);
  });
  EXPECT_THAT(search.answer.minimal, ElementsAre("b", "d"));
  EXPECT_THAT(search.answer.clean_order, ElementsAre("d", "b"));
  EXPECT_EQ(run.arms.at(search.subject(run)).spec.variant, "b,d (fresh trials)");
  // A harness that was killed has stored no answer, and its empty list is not the minimal one.
  auto killed = run;
  killed.arms.push_back({.spec = {.variant = "(none)"}});
  EXPECT_EQ(verdict_of(killed.arms.at(Reduce().subject(killed))), Verdict::faults);
}

/// Its crash is a model: `second` reads a null pointer if `first` is already imported.
class ReduceCli : public Sandbox {
 protected:
  ReduceCli() {
    for (const char* name : {"first.py", "other.py", "target.py"}) write(name, "");
    write("second.py", "import ctypes, sys\nif 'first' in sys.modules: ctypes.string_at(0)");
  }

  [[nodiscard]] Reply reduce(const Words& arguments) const {
    return crashrate(concat({{"reduce", "--json", "-"}, arguments}));
  }
};

TEST_F(ReduceCli, FindsAnOrderedPairAndWritesAScriptThatFaults) {
  write("target.py",
        "\xEF\xBB\xBF"
        "from __future__ import annotations\r\nprint('hello')\r\n");
  const auto answer =
      reduce({"--imports", "json,first,other,second", "target.py", "-o", "tmp/small.py"}).json();
  EXPECT_EQ(answer["minimal"].get<Words>(), (Words{"first", "second"}));
  EXPECT_EQ(answer["order_matters"], true);
  EXPECT_EQ(answer["verified"]["trials"], 30);
  EXPECT_THAT(crashrate({"report"}).words(), HasSubstr("30 of 30"));
  EXPECT_EQ(execute({"python3", "tmp/small.py"}).code, 139);
}

TEST_F(ReduceCli, AnotherCrashOrAFailedImportIsNeverTakenForTheFaultOrForClean) {
  write("second.py",
        "import ctypes, os, sys\nsys.modules['other']\nctypes.string_at(0) if 'first' in sys.modules else "
        "os.abort()");
  const auto answer = reduce({"--imports", "first,other,second", "target.py"}).json();
  EXPECT_EQ(answer["minimal"].size(), 3);
  EXPECT_EQ(answer["unproven"].get<Words>(), (Words{"first", "other"}));
}

TEST_F(ReduceCli, WithNoFaultOrAMissingModuleThereIsNoAnswer) {
  const Reply clean = reduce({"--imports", "second,first", "target.py", "-n", "4"});
  EXPECT_EQ(clean.code, 3);
  EXPECT_TRUE(clean.json()["minimal"].is_null());
  EXPECT_THAT(reduce({"--imports", "first,gone", "target.py"}).json()["reason"],
              HasSubstr("cannot find gone"));
}

TEST_F(ReduceCli, ARareFaultTakesMorePassesToRuleOut) {
  const auto answer = reduce({"--preload", victim_path("libannounce.so"), victim_path("libfragile1.so"), "--",
                              "sh", "-c", "case {trial}:$LD_PRELOAD in *5:*fragile*) exit 139; esac"})
                          .json();
  EXPECT_EQ(answer["minimal"].get<Words>(), Words{victim_path("libfragile1.so")});
  EXPECT_EQ(answer["order_matters"], false);
  EXPECT_GT(answer["passes"], 44);
}

}  // namespace
}  // namespace crashrate
