#include "testing/sandbox.h"

namespace crashrate {
namespace {

/// A model of a server, which crashes at /use after /free.
class Servers : public Sandbox {
 protected:
  Servers() {
    write("server.py", R"(import ctypes, os, signal, socket, sys
seen = set()
def stop(*_):
    if "/fragile" in seen: ctypes.string_at(0)
    sys.exit()
signal.signal(signal.SIGTERM, stop)
with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as server:
    print("listening", flush=True)
    while True:
        with server.accept()[0] as client:
            path = client.recv(4096).decode()[4:].partition(" ")[0]
            if path == "/use" and "/free" in seen: ctypes.string_at(0)
            if path == "/stall": os.read(os.pipe()[0], 1)
            seen.add(path)
            client.sendall(b"HTTP/1.0 404 No\r\n\r\n")
)");
    write("client.py", R"(import socket, sys
for path in sys.argv[2:]:
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as server:
        server.sendall(f"GET {path}".encode())
        assert server.recv(99)
)");
  }

  static Strings serving(const std::string& paths, const std::string& ready = "http://127.0.0.1:{port}/") {
    return {"--ready", ready,     "--client",  "python3 client.py {port} " + paths,
            "--",      "python3", "server.py", "{port}"};
  }
};

TEST_F(Servers, PassIfTheyStopCleanlyAndGetPortsOfTheirOwn) {
  EXPECT_EQ(run(concat({{"-n", "6", "-j", "6"}, serving("/a /b")})).result()["outcomes"]["passed"], 6);
  EXPECT_EQ(run(concat({{"-n", "1"}, serving("/a", "listening")})).result()["outcomes"]["passed"], 1);
}

TEST_F(Servers, ACrashDuringTheStopIsACrash) {
  const auto crash = run(concat({{"-n", "1"}, serving("/fragile")})).result()["signatures"].at(0);
  EXPECT_EQ(crash["outcome"], "crashed");
  EXPECT_EQ(crash["location"]["line"], 4);
  EXPECT_EQ(run(concat({{"-n", "1", "--trace", "off"}, serving("/fragile")})).result()["exit_139"]["count"],
            1);
}

TEST_F(Servers, OneThatStopsAnsweringHangsAtItsOwnLine) {
  const auto hang =
      run(concat({{"-n", "1", "--timeout", "6s"}, serving("/stall")})).result()["signatures"].at(0);
  EXPECT_EQ(hang["outcome"], "hung");
  EXPECT_EQ(hang["location"]["file"], (folder() / "server.py").string());
  EXPECT_EQ(hang["location"]["line"], 13);
}

TEST_F(Servers, OneThatNeverGetsReadyWasNotRun) {
  const Strings flags{"-n",       "1",         "--timeout", "1s", "--ready", "tcp://127.0.0.1:{port}",
                      "--client", "touch ran", "--",        "sh", "-c"};
  for (const auto& [server, words] :
       {std::pair("sleep 100", "not ready by the timeout"),
        std::pair("echo error: no model; exit 3", "before it was ready: error: no model")})
    EXPECT_THAT(crashrate(concat({{"run"}, flags, {server}})).words(), HasSubstr(words));
  EXPECT_FALSE(fs::exists(folder() / "ran"));
}

TEST_F(Servers, AClientThatFailsIsNoFault) {
  EXPECT_EQ(run(concat({{"-n", "1"}, serving("/a; exit 7")})).result()["outcomes"]["failed"], 1);
  EXPECT_THAT(run({"--client", "true", "--", "true"}).err, HasSubstr("needs both"));
  EXPECT_THAT(run({"--client", "true", "--ready", "http://", "--", "true"}).err, HasSubstr("is no address"));
}

TEST_F(Servers, TheirClientsAreNotTakenForThem) {
  const auto with_client = [&](const std::string& client, const std::string& timeout) {
    return crashrate({"run", "-n", "1", "--timeout", timeout, "--ready", "go", "--client", client, "--", "sh",
                      "-c", "echo go; exec sleep 100"})
        .words();
  };
  EXPECT_THAT(with_client("sleep 99", "3s"), HasSubstr("the stacks are the client's"));
  EXPECT_THAT(with_client("kill -SEGV $$", "1m"), HasSubstr("It was the client that crashed"));
}

TEST_F(Servers, OneThatIsAlreadyThereIsNotTakenForTheTarget) {
  write("outer.sh",
        R"(exec "$1" run -n 1 --store inner --ready tcp://127.0.0.1:$2 --client true -- sleep 100)");
  run({"-n", "1", "--trace", "off", "--ready", "listening", "--client",
       "sh outer.sh " + shell_join(Strings{program_path()}) + " {port}", "--", "python3", "server.py",
       "{port}"});
  EXPECT_THAT(crashrate({"show", "--store", "inner"}).words(), HasSubstr("something else already listens"));
  EXPECT_THAT(run({"-j", "2", "--ready", "http://127.0.0.1:1/", "--client", "true", "--", "true"}).err,
              HasSubstr("would share"));
}

TEST_F(Servers, AScriptKeepsItsPortAndAClientItsSecrets) {
  write("server.py", "import ctypes, sys\nunused = 1\nctypes.string_at(0 * int(sys.argv[1]))\n");
  const Reply reply = crashrate({"reduce", "--lines", "server.py", "--ready", "never", "--client",
                                 "curl -H 'X-Api-Key: SEKRETheader9Z'", "--", "{port}"});
  EXPECT_EQ(reply.code, 0) << reply.words();
  EXPECT_THAT(crashrate({"report"}).out, testing::AllOf(HasSubstr("X-Api-Key"), Not(HasSubstr("SEKRET"))));
}

TEST_F(Servers, TrafficIsCutToTheRequestsThatMatterAndReplays) {
  write("requests.txt", "/a\r\n/free\r\n/$(touch${IFS}obeyed);'\r\n/use\r\n/b\r\n");
  const Reply reply = crashrate(concat(
      {{"reduce", "--json", "-", "--items", "requests.txt", "--allow-write", "."}, serving("{items}")}));
  EXPECT_EQ(reply.json()["minimal"], nlohmann::json({"/free", "/use"})) << reply.err;
  EXPECT_FALSE(fs::exists(folder() / "obeyed"));
  EXPECT_THAT(crashrate({"report"}).out,
              testing::AllOf(HasSubstr("python3 server.py"), HasSubstr("python3 client.py 8642 /free /use")));
  crashrate({"report", "-o", "bundle.zip"});
  for (const char* name : {"server.py", "client.py"}) fs::remove(folder() / name);
  EXPECT_THAT(crashrate({"replay", "bundle.zip"}).err, HasSubstr("python3 client.py {port} /free /use"));
  EXPECT_THAT(crashrate({"replay", "--yes", "--here", "bundle.zip"}).out, HasSubstr("Reproduced"));
}

}  // namespace
}  // namespace crashrate
