#include <boost/algorithm/string/replace.hpp>
#include <csignal>

#include "os/files.h"
#include "os/landlock.h"
#include "testing/fenced_sandbox.h"

namespace crashrate {
namespace {

/// Each script is harmless when it is whole. Its crash is a model: a read of a null pointer.
class Accidents : public FencedSandbox {
 protected:
  /// In the script, DATA stands for a folder outside its own.
  Reply reduce(const std::string& script, const Strings& flags = {}) const {
    write("project/job.py", boost::replace_all_copy(script, "DATA", (folder() / "data").string()));
    return in_project(concat({{"reduce", "--lines", "job.py", "--yes", "-j", "2", "--json", "-"}, flags}));
  }

  Reply in_project(const Strings& arguments) const {
    return execute(concat({{"env", "-C", "project", program_path()}, arguments}));
  }

  static void expect_reduced(const Reply& reply) {
    ASSERT_EQ(reply.code, 0) << reply.words();
    EXPECT_EQ(reply.json()["script_text"], "import ctypes\nctypes.string_at(0)\n");
    EXPECT_EQ(reply.json()["verified"]["conditions"]["fence"], name_of(GetParam()));
  }

  /// Starts a server that notes each request in `requests`, and returns its port.
  std::string start_service() {
    write("service.py", R"(
import socket
server = socket.create_server(("127.0.0.1", 0))
open("requests", "w").close()
open("ready", "w").write(str(server.getsockname()[1]))
while True:
    with server.accept()[0] as client, open("requests", "ab") as log:
        log.write(client.recv(99) + b"\n")
)");
    make_fifo("ready");
    service_.emplace(Strings{"python3", "service.py"}, variables(), folder());
    return lines_of("ready").at(0);
  }

  void TearDown() override {
    if (!service_) return;
    kill(service_->pid(), SIGKILL);
    service_->finish();
  }

 private:
  std::optional<Running> service_;
};
BEHIND_BOTH_FENCES(Accidents);

TEST_P(Accidents, ACandidateWithoutItsRedirectionLeavesTheCheckpointWhole) {
  write("data/model.pt", "weights");
  const Reply reply = reduce(R"(import ctypes
out = 'DATA/model.pt'
out += '.test'
size = open(out, 'w').write('junk')
ctypes.string_at(size - 4)
)");
  EXPECT_EQ(reply.code, 0) << reply.words();
  // So a candidate did write to that path, and saw it work.
  EXPECT_THAT(reply.json()["script_text"], Not(HasSubstr(".test")));
  EXPECT_EQ(os::read_file(folder() / "data/model.pt"), "weights");
  EXPECT_EQ(os::glob(folder(), "data/*").size(), 1);
}

TEST_P(Accidents, ACandidateWithoutItsConditionLeavesTheTableWhole) {
  write("data/a.db", "");
  const auto query = [&](const std::string& text) {
    return execute({"python3", "-c",
                    "import sqlite3; print(*sqlite3.connect('data/a.db', isolation_level=None).execute('" +
                        text + "'))"})
        .out;
  };
  query("create table t as select 1 as x union select 2");
  const Reply reply = reduce(R"(import ctypes, sqlite3
query = 'delete from t'
query += ' where x > 5'
cursor = sqlite3.connect('DATA/a.db', isolation_level=None).execute(query)
ctypes.string_at(cursor.lastrowid)
)");
  EXPECT_EQ(reply.code, 0) << reply.words();
  EXPECT_THAT(reply.json()["script_text"], Not(HasSubstr("where")));
  EXPECT_EQ(query("select count(*) from t"), "(2,)\n");
}

TEST_P(Accidents, ACandidateWithoutItsDryRunNeverReachesTheService) {
  expect_reduced(reduce(fmt::format(R"(import ctypes, socket
mode = 'real'
mode = 'dry'
if mode == 'real':
    socket.create_connection(('127.0.0.1', {})).send(b'drop all')
    raise SystemExit
ctypes.string_at(0)
)",
                                    start_service())));
  EXPECT_THAT(lines_of("requests"), IsEmpty());
}

TEST_P(Accidents, AnOriginalThatNeedsAServiceNamesItAndTheFlag) {
  const std::string port = start_service();
  const std::string script = fmt::format(R"(import ctypes, socket
if socket.socket().connect_ex(('127.0.0.1', {})) == 0:
    ctypes.string_at(0)
)",
                                         port);
  const Reply refused = reduce(script, {"-n", "5"});
  EXPECT_EQ(refused.code, 3);
  EXPECT_THAT(refused.json()["reason"], HasSubstr("a connection to 127.0.0.1:" + port + "; --allow-network"));
  EXPECT_THAT(lines_of("requests"), IsEmpty());
  expect_reduced(reduce(script, {"--allow-network"}));
}

TEST_P(Accidents, ADatabaseThatIsAllowedWithoutItsJournalIsLeftWhole) {
  write("data/a.db", "");
  execute({"python3", "-c", R"(import sqlite3
with sqlite3.connect('data/a.db') as d:
    d.execute('create table t(x)')
    d.executemany('insert into t values (?)', [('a' * 300,)] * 999))"});
  const std::string before = os::read_file(folder() / "data/a.db");
  const Reply reply = reduce(R"(import ctypes, sqlite3
d = sqlite3.connect('DATA/a.db')
d.execute('pragma cache_size = 2')
d.execute('update t set x = 1')
ctypes.string_at(0)
)",
                             {"-n", "5", "--allow-write", folder() / "data/a.db"});
  EXPECT_THAT(reply.json()["reason"], HasSubstr("a.db-journal; --allow-write"));
  EXPECT_TRUE(os::read_file(folder() / "data/a.db") == before);
}

TEST_P(Accidents, AnOriginalCanRenameAFolder) {
  if (!os::has_landlock()) GTEST_SKIP() << "this machine has no Landlock";
  write("data/best/part/weights", "kept");
  const Reply reply = reduce(R"(import ctypes, os
os.rename('DATA/best', 'DATA/old')
if open('DATA/old/part/weights').read() == 'kept' and os.listdir('DATA') == ['old']:
    ctypes.string_at(0)
)",
                             {"-n", "5"});
  EXPECT_EQ(reply.code, 0) << reply.words();
  EXPECT_THAT(os::glob(folder(), "data/*/*/*"), ElementsAre(folder() / "data/best/part/weights"));
}

TEST_P(Accidents, AnOriginalThatReplacesAnAllowedFileIsToldWhatStoppedIt) {
  write("data/best", "kept");
  const Reply reply = reduce(
      "import ctypes, os\nopen('DATA/new', 'w')\nos.replace('DATA/new', 'DATA/best')\nctypes.string_at(0)\n",
      {"-n", "5", "--allow-write", folder() / "data/best"});
  EXPECT_THAT(reply.json()["reason"], HasSubstr("data/new; --allow-write"));
}

TEST_P(Accidents, ACacheIsWarmedByTheOriginalAndByNoCandidate) {
  set_variable("XDG_CACHE_HOME", folder() / "cache");
  const Reply reply = reduce(R"(import ctypes, os
built = os.environ['XDG_CACHE_HOME']
os.makedirs(built, exist_ok=True)
text = 'half'
text += ' and whole'
ctypes.string_at(open(built + '/kernel', 'w', 1).write(text + '\n') * 0)
)");
  EXPECT_EQ(reply.code, 0) << reply.words();
  EXPECT_THAT(reply.json()["script_text"], Not(HasSubstr("whole")));
  EXPECT_THAT(lines_of("cache/kernel"), ElementsAre("half and whole"));
}

TEST_P(Accidents, ACandidateSeesEveryFileAsItIsAndRunsAtItsOwnPath) {
  write("project/.hidden/big.bin", std::string(2 << 20, 'x'));
  const Reply reply = reduce(R"(import ctypes, os
print(1)
ctypes.string_at(os.path.getsize(os.path.dirname(__file__) + '/../project/.hidden/big.bin') - (2 << 20))
)");
  EXPECT_EQ(reply.json()["left"], 2) << reply.words();
  EXPECT_THAT(os::glob(folder(), "project/*"), ElementsAre(folder() / "project/job.py"));
}

TEST_P(Accidents, OnlyAFlagLetsAWriteThrough) {
  write("data/log", "");
  const std::string script = "import ctypes\nopen('DATA/log', 'w').write('ran')\nctypes.string_at(0)\n";
  expect_reduced(reduce(script));
  EXPECT_EQ(os::read_file(folder() / "data/log"), "");
  expect_reduced(reduce(script, {"--allow-write", folder()}));
  EXPECT_EQ(os::read_file(folder() / "data/log"), "ran");
  EXPECT_THAT(os::glob(folder(), "project/*"), ElementsAre(folder() / "project/job.py"));
}

TEST_P(Accidents, ItemsAndReplaysAreFencedToo) {
  const std::string precious = write("precious", "mine");
  write("project/list", "--dry-run\nother\n");
  const Strings command{"--",     "sh",     "-c", "[ \"$1\" = --dry-run ] || rm \"$0\"; exit 139",
                        precious, "{items}"};
  EXPECT_EQ(in_project(concat({{"reduce", "--items", "list"}, command})).code, 0);
  EXPECT_EQ(in_project({"report", "-o", "b.zip", "--verify"}).code, 0);
  EXPECT_THAT(in_project({"replay", "b.zip"}).words(), HasSubstr("would run behind the fence"));
  EXPECT_EQ(in_project({"replay", "b.zip", "--yes", "--json", "-"}).json()["reproduced"], true);
  EXPECT_EQ(os::read_file(precious), "mine");
}

TEST_P(Accidents, WithNoFenceReduceRefusesAndTriageSkipsThatStage) {
  forbid_namespaces();
  write("job.py", "import ctypes\nimport helper\nctypes.string_at(helper.at())\n");
  write("helper.py", "def at(): return 0\n");
  const auto without_landlock = [&](const Strings& arguments) {
    return execute(concat({{victim_path("without_landlock"), program_path()}, arguments}));
  };
  const Reply refused = without_landlock({"reduce", "--lines", "job.py", "--yes"});
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.words(),
              HasSubstr("No permissions to create new namespace; and this kernel has no Landlock"));
  const auto triage = without_landlock({"triage", "job.py", "--yes", "--json", "-"}).json();
  EXPECT_EQ(triage["verdict"], "reported");
  EXPECT_EQ(triage["stages"][2]["status"], "skipped");
  EXPECT_THAT(without_landlock({"replay", triage["folder"].get<std::string>() + "/bundle.zip"}).words(),
              HasSubstr("with all your rights, because no fence can be had"));
  EXPECT_EQ(without_landlock({"reduce", "--lines", "job.py", "--no-fence"}).code, 2);
  const auto bare =
      without_landlock({"reduce", "--lines", "job.py", "--no-fence", "--yes", "--json", "-"}).json();
  EXPECT_EQ(bare["verdict"], "reduced");
  EXPECT_TRUE(bare["verified"]["conditions"]["fence"].is_null());
}

}  // namespace
}  // namespace crashrate
