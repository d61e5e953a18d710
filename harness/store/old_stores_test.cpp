#include "base/text.h"
#include "store/sqlite.h"
#include "testing/wheelhouse.h"

namespace crashrate {
namespace {

/// What the release said of one kind of run: of the finished one, and so of the other once it is resumed.
struct OldRun {
  std::string kind;
  nlohmann::json verdict;
  int trials;
  std::string conditions;
};

/// A store that ci/make-store-fixture had an earlier release write.
class OldStore : public Wheelhouse {
 protected:
  void open(const std::string& dump) {
    write(".crashrate/store.db", "");
    database().script(os::read_file(victim_path(dump)));
    database().execute("UPDATE runs SET plan = replace(plan, '/fixture', ?)", folder().string());
    database().execute(
        "UPDATE arms SET spec = replace(spec, '/fixture', ?), insights = json_remove(insights, '$.code')",
        folder().string());
    write("crash.cpp",
          "#include <cstdlib>\nvoid parse(void* block) { std::free(block); std::free(block); }\nint main() { "
          "parse(std::malloc(8)); }");
    ASSERT_EQ(execute({"c++", "-w", "crash.cpp", "-o", "crash"}).code, 0);
    for (const char* version : {"1", "2"}) wheel("lib", version, {{"__init__.py", ""}});
    write("good.txt", "lib==1\n");
    write("bad.txt", "lib==2\n");
    set_variable("HOOK", "echo >>'" + (folder() / "log").string() + "'");
  }

  [[nodiscard]] sqlite::Database database() const {
    return {folder() / ".crashrate/store.db", sqlite::Database::Access::read_write};
  }

  [[nodiscard]] std::string id_at(int key) const {
    const auto store = database();
    auto row = store.query("SELECT id FROM runs WHERE key = ?", key);
    return row.next() ? row.text(0) : "none";
  }

  /// A run resumes only on the machine that began it, so the stored facts become those of this one.
  void move_here(int key, const Strings& flags) const {
    run(concat({{"--store", "probe", "--yes", "-n", "1"}, flags, {"--", "true"}}));
    const auto store = database();
    store.execute("ATTACH ? AS probe", (folder() / "probe/store.db").string());
    for (const char* name : {"$.kernel", "$.architecture", "$.cpu", "$.cpus", "$.gpu", "$.gpus", "$.driver",
                             "$.driver_cuda", "$.variables", "$.environment", "$.packages", "$.preload"}) {
      store.execute(
          "UPDATE main.arms SET conditions = json_set(conditions, ?1, "
          "(SELECT conditions -> ?1 FROM probe.arms ORDER BY run DESC)) WHERE run = ?2",
          std::string(name), key);
    }
    fs::create_directories(folder() / ".crashrate/files" / id_at(key) / "sources");
  }

  static int trials_of(const nlohmann::json& shown) {
    int trials = 0;
    for (const auto& result : shown["results"]) trials += result["trials"].get<int>();
    return trials;
  }

  void expect_to_open(const std::string& id, const OldRun& expected, bool complete) const {
    const auto shown = crashrate({"show", id, "--json", "-"}).json();
    EXPECT_EQ(shown["kind"], expected.kind);
    EXPECT_EQ(shown["complete"], complete);
    EXPECT_EQ(trials_of(shown), complete ? expected.trials : 2);
    EXPECT_EQ(shown["results"][0]["conditions"]["id"], expected.conditions);
    if (complete) {
      EXPECT_EQ(shown.value("verdict", nlohmann::json()), expected.verdict);
    }
    for (const char* file : {"issue.md", "issue.html", "bundle.zip"})
      EXPECT_EQ(crashrate({"report", id, "-o", file}).code, 0) << file;
  }
};

TEST_F(OldStore, EveryKindOfRunShowsReportsAndResumes) {
  open("format-1-searches.sql");
  int key = 0;
  for (const auto& [expected, flags] : std::vector<std::pair<OldRun, Strings>>{
           {{"run", nullptr, 6, "4d67fde6bca0"}, {}},
           {{"replay", nullptr, 6, "83dd3f8108de"}, {}},
           {{"compare", "a-worse", 14, "fff1d8df803c"}, {}},
           {{"reduce", "reduced", 26, "865f5254bce3"}, {"--preload", "libm.so.6", "libz.so.1"}},
           {{"bisect", "introduced", 27, "7a9e0ad70626"}, {}},
           {{"bisect", "introduced", 16, "daf19234d2f8"}, {"--environment", "bad.txt"}}}) {
    const std::string finished = id_at(++key);
    const std::string interrupted = id_at(++key);
    SCOPED_TRACE(key);
    expect_to_open(finished, expected, true);
    expect_to_open(interrupted, expected, false);

    move_here(key, flags);
    write("log", "");
    for (const auto& id : {finished, interrupted}) {
      const Reply resumed = crashrate({"resume", id, "--yes", "--json", "-"});
      ASSERT_EQ(resumed.code, expected.kind == "run" ? 1 : 0) << resumed.err;
      EXPECT_EQ(resumed.json().value("verdict", nlohmann::json()), expected.verdict);
      // A search that goes on does so by today's rules, which may take another number of trials.
      const auto trials = trials_of(resumed.json());
      const auto logged = fs::file_size(folder() / "log");
      if (id == finished) {
        EXPECT_EQ(trials, expected.trials);
      } else if (expected.kind == "reduce") {
        // It goes on behind the fence, so its trials are not pooled with the old ones, and leave no log.
        EXPECT_EQ(resumed.result()["trials"], 2);
        EXPECT_EQ(logged, 0);
      } else {
        EXPECT_EQ(logged + 2, trials);
      }
    }
  }
}

TEST_F(OldStore, ARunThatFollowsASignatureOfItsOwnReleaseGoesOnWithTodaysId) {
  open("format-1-stacks.sql");
  move_here(3, {});
  EXPECT_THAT(crashrate({"show", id_at(3)}).words(), HasSubstr("counting only signature:0f1c1cca2a72"));
  const auto resumed = crashrate({"resume", id_at(3), "--json", "-"}).result();
  EXPECT_EQ(resumed["trials"], 6);
  EXPECT_EQ(resumed["faults"]["count"], 6);
  EXPECT_EQ(crashrate({"resume", id_at(3), "--more", "1", "--json", "-"}).result()["faults"]["count"], 7);

  database().execute("UPDATE runs SET plan = replace(plan, '0f1c1cca2a72', 'abcdef') WHERE key = 2");
  EXPECT_THAT(crashrate({"resume", id_at(2), "--more", "1"}).err,
              HasSubstr("signature:abcdef, an id of crashrate 0.1.0"));
}

TEST_F(OldStore, ATriageKeepsItsStagesAndItsDiagnosisAndGoesOn) {
  open("format-1-triage.sql");
  const auto shown = crashrate({"show", id_at(4), "--json", "-"}).json();
  EXPECT_EQ(shown["verdict"], "reported");
  EXPECT_EQ(
      shown["stages"][1],
      R"({"name": "provoke", "status": "skipped", "summary": "The fault is common enough.", "run": null})"_json);
  EXPECT_THAT(shown["stages"][3]["summary"], HasSubstr("valgrind names parse"));
  EXPECT_THAT(crashrate({"report", id_at(4)}).words(), HasSubstr("Valgrind blames parse."));

  move_here(6, {});
  // The dump has no kept files, and this compiler's program is not that of the fixture.
  database().execute("UPDATE details SET ending = json_set(ending, '$.used.read[0].digest', ?) WHERE run = 6",
                     sha256(os::read_file(folder() / "crash")));
  const Reply resumed = crashrate({"resume", id_at(6), "--json", "-"});
  EXPECT_EQ(resumed.json()["verdict"], "reported") << resumed.err;
}

}  // namespace
}  // namespace crashrate
