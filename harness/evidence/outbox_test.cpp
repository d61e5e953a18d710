#include <csignal>
#include <random>

#include "model/notebook.h"
#include "os/files.h"
#include "os/variables.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

/// Each crash is a model.
class Outputs : public Sandbox {
 protected:
  /// The name and content of each file under the folder, with bundles unpacked.
  [[nodiscard]] std::string all_in(const std::string& name) const {
    return execute({"python3", "-c", R"(
import pathlib, sys, zipfile
for file in filter(pathlib.Path.is_file, pathlib.Path(sys.argv[1]).rglob("*")):
    parts = [file.read_bytes()]
    if zipfile.is_zipfile(file):
        parts = [name.encode() + b"\n" + zipfile.ZipFile(file).read(name) for name in zipfile.ZipFile(file).namelist()]
    sys.stdout.buffer.write(b"\n".join([bytes(file), *parts]))
)",
                    name})
        .out;
  }
};

/// A project with a secret in every input. Its crash needs each secret's value, so reduction keeps the values
/// and drops their names.
class PlantedSecrets : public Outputs, public testing::WithParamInterface<int> {
 protected:
  std::string new_secret() {
    const std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    // A renderer may escape the signs, so only the part before them is looked for.
    std::string secret = "q7z3";
    for (int left = 8 + static_cast<int>(random_() % 8); left > 0; --left)
      secret += letters[random_() % letters.size()];
    secrets_.push_back(secret.substr(0, 10));
    return secret + pick({"", "", "_x", "&y", "*z<"});
  }

  std::string pick(const Strings& choices) { return choices[random_() % choices.size()]; }

  /// Returns the target with its flags.
  Strings plant(bool as_notebook) {
    const std::string own = pick({"PASSWORD", "db_password", "secret"});
    const std::string imported = pick({"API_TOKEN", "AUTH_KEY", "CLIENT_SECRET"});
    write("settings.py", fmt::format("{} = '{}'\n", imported, new_secret()));
    const Variables forms{{"c.json", R"({{"api_key": "{}"}})"},
                          {"c.yaml", "db:\r\n  password: {}\r\n"},
                          {"c.ini", "[db]\npassword = {}\n"}};
    const std::string config = pick({"c.json", "c.yaml", "c.ini"});
    write(config, fmt::format(fmt::runtime(forms.at(config)), new_secret()));
    write(".env", fmt::format("SERVICE={}\n", new_secret()));
    set_variable("INHERITED_TOKEN", new_secret());
    const Strings cells{
        fmt::format("import ctypes, os, re, sys\n{} = \"{}\"", own, new_secret()),
        fmt::format("from settings import {}", imported),
        fmt::format("words = re.findall('q7.*', open('{}').read() + '\\n' + open('.env').read())", config),
        "words += [os.environ.get('INHERITED_TOKEN'), os.environ['GIVEN_TOKEN'], *sys.argv[1:]]",
        fmt::format("ctypes.string_at(print(*words, {0}, {1}, flush=True) or int({0} + {1} == ''))", own,
                    imported)};
    const Strings variable{"--env", "GIVEN_TOKEN=" + new_secret()};
    if (as_notebook) {
      write("job.ipynb", notebook_of(cells));
      return concat({{"job.ipynb"}, variable});
    }
    write("job.py", join(cells, "\n") + "\n");
    return concat(
        {{"job.py"},
         variable,
         {"--param", "token=" + new_secret(), "--", pick({"--api-key", "--password"}), new_secret()}});
  }

  void expect_none_in(const std::string& text) const {
    for (const auto& secret : secrets_) {
      const auto at = text.find(secret);
      EXPECT_EQ(at, std::string::npos) << text.substr(at - std::min<std::size_t>(at, 300), 400);
    }
  }

  /// From a shell that no longer has the variable.
  void report_in_every_format() {
    const std::string inherited = variables().at("INHERITED_TOKEN");
    set_variable("INHERITED_TOKEN", "");
    fs::create_directories(folder() / "out/later");
    for (const char* file : {"out/later/r.md", "out/later/r.html", "out/later/r.zip"})
      crashrate({"report", "-o", file, "--json", "out/later/report.json"});
    crashrate({"show", "--trial", "1", "--json", "out/later/show.json"});
    set_variable("INHERITED_TOKEN", inherited);
  }

 private:
  std::mt19937 random_{static_cast<unsigned>(GetParam())};
  Strings secrets_;
};
INSTANTIATE_TEST_SUITE_P(Seed, PlantedSecrets, testing::Range(1, 4));

TEST_P(PlantedSecrets, AreInNothingThatANightPublishes) {
  fs::create_directory(folder() / "out");
  set_variable("GITHUB_ACTIONS", "true");
  set_variable("GITHUB_STEP_SUMMARY", folder() / "out/step");
  const Reply reply =
      crashrate(concat({{"run", "-n", "2", "--junit", "out/junit.xml", "--summary", "out/summary.md",
                         "--bundles", "out/bundles", "--json", "out/result.json"},
                        plant(false)}));
  for (const auto& line : split(reply.out, "\n")) {
    if (line.starts_with("::")) expect_none_in(line);
  }
  EXPECT_THAT(output_of_trial(), HasSubstr("q7z3")) << "the user's own view is not masked";
  crashrate(
      {"history", "-o", "out/history.html", "--summary", "out/summary.md", "--json", "out/history.json"});
  report_in_every_format();
  EXPECT_EQ(os::glob(folder(), "out/{*.*,step,*/*}").size(), 12);
  expect_none_in(all_in("out"));
}

TEST_P(PlantedSecrets, AreInNothingThatATriageLeavesAfterAnyStage) {
  const bool as_notebook = GetParam() == 3;
  if (as_notebook && !use_jupyter()) GTEST_SKIP() << "no Python here has ipykernel";
  // A checker that takes its time, so that there is a stage to interrupt.
  const fs::path tool = write(".tools/valgrind", "#!/bin/sh\nsleep 1");
  set_variable("PATH", tool.parent_path().string() + ":" + variables().at("PATH"));
  Strings command =
      concat({{"triage", "--yes", "-o", "out", "-j", "2", "--time-budget", as_notebook ? "150s" : "1h"},
              plant(as_notebook)});
  const auto has_reached = [&](int stage) {
    const Reply shown = crashrate({"show", "--json", "-"});
    if (stage == 0) return os::is_file(folder() / "out/issue.md");
    if (stage == 1) return !os::glob(folder(), ".crashrate/files/*/reduce/minimal.*").empty();
    return shown.json()["stages"][stage]["summary"] != "It has not run.";
  };
  // In measure, in reduce, and after each of reduce, diagnose and bisect.
  for (int stage = 0; stage <= 4; ++stage) {
    Running running = start(std::exchange(command, {"resume"}));
    wait_until([&] { return has_reached(stage); });
    kill(running.pid(), stage % 2 == GetParam() % 2 ? SIGKILL : SIGINT);
    running.finish();
    report_in_every_format();
    expect_none_in(all_in("out"));
  }
  crashrate({"resume", "--json", "out/result.json"});
  expect_none_in(all_in("out"));
  EXPECT_THAT(os::read_file(os::glob(folder(), "out/minimal.*").at(0)), HasSubstr("[secret]"));
}

TEST_F(Outputs, HaveNoLinkedFileFromOutsideAndNoneThatAnotherProgramRead) {
  write("outside.txt", "planted-one");
  write("project/other.txt", "planted-two");
  write("project/data/own.txt", "wanted");
  fs::create_symlink("../outside.txt", folder() / "project/link.txt");
  fs::create_symlink("data/own.txt", folder() / "project/inner.txt");
  make_fifo("turn");
  write("project/x.py",
        "import os\nopen('link.txt'), open('inner.txt')\nopen('../tu' + 'rn', 'w').close()\nopen('../tu' + "
        "'rn').read()\nos.abort()");
  const Strings in_project{"env", "-C", "project", program_path()};
  Running running(concat({in_project, {"run", "-n", "1", "x.py"}}), variables(), folder());
  std::ignore = lines_of("turn");
  EXPECT_THAT(execute({"grep", "-r", "planted-two", "project"}).out, HasSubstr("other.txt"));
  os::write_file(folder() / "turn", "");
  running.finish();
  fs::create_directory(folder() / "out");
  execute(concat({in_project, {"report", "-o", "../out/b.zip"}}));
  EXPECT_THAT(all_in("out"), testing::AllOf(Not(HasSubstr("planted")), HasSubstr("sources/inner.txt\nwanted"),
                                            HasSubstr("link.txt (a link leads to it")));
}

TEST_F(Outputs, HaveNoSecretFromAnyFileThatWasReadAndNoneThatIsAWord) {
  write("elsewhere/c.yaml", "api_token: planted1x\n");
  write("project/.hidden/c.yaml", "api_token: planted2x\n");
  write("project/c.yaml", "api_token: planted3x\n");
  write("project/x.py", R"(import os, sys
PASSWORD = "plantedflower"
DB_PASSWORD = "tiger"
print("mysql -pplantedflower", "scott/tiger@db", *[open(name).read()[11:] for name in sys.argv[1:]], flush=True)
os.abort())");
  fs::create_directory(folder() / "out");
  for (const Strings& rest : std::vector<Strings>{{"--", "../elsewhere/c.yaml", ".hidden/c.yaml"},
                                                  {"--trace", "off", "--", "c.yaml"}}) {
    const Strings in_project{"env", "-C", "project", program_path()};
    execute(concat({in_project, {"run", "-n", "1", "x.py", "--junit", "../out/j.xml"}, rest}));
    execute(concat({in_project, {"report", "-o", "../out/b.zip"}}));
    EXPECT_THAT(all_in("out"), testing::AllOf(Not(HasSubstr("planted")), Not(HasSubstr("tiger")),
                                              HasSubstr("scott/[secret]@db [secret]")));
  }
}

TEST_F(Outputs, OfATriageReplaceOnlyAScriptThatIsAsOneLeftIt) {
  write("x.py", "import os\nPASSWORD = 'q7z3q7z3'\nos.abort() or print(PASSWORD)\n");
  const Strings command{"triage", "x.py", "--yes", "--no-install", "-j", "2", "-o", "out"};
  for (int round = 0; round < 2; ++round) ASSERT_EQ(crashrate(command).code, 0);
  const fs::path own = write("out/minimal.sh", "mine");
  fs::last_write_time(own, fs::last_write_time(own) - std::chrono::hours(1));
  EXPECT_THAT(crashrate(command).err, HasSubstr("would overwrite " + own.string()));
  EXPECT_EQ(os::read_file(own), "mine");
}

TEST_F(Outputs, ReplaceABundleWhoseHeaderHasTheBytesOfALineEnd) {
  run({"-n", "1", "--", "sh", "-c", "exit 139"});
  ASSERT_EQ(crashrate({"report", "-o", "b.zip"}).code, 0);
  // This is the size of its first file.
  write("b.zip", os::read_file(folder() / "b.zip").replace(22, 2, "\r\n"));
  EXPECT_EQ(crashrate({"report", "-o", "b.zip"}).code, 0);
}

TEST_F(Outputs, OfOneCaseHoldNothingOfTheOthersOfItsNight) {
  write("cases/first.toml", R"(command = ["sh", "-c", "echo words-of-first; exit 139"])");
  write("cases/second.toml", R"(command = ["sh", "-c", "echo words-of-second; exit 134"])");
  crashrate({"run", "cases", "-n", "2", "--bundles", "out"});
  fs::remove(folder() / "out/1-first.zip");
  EXPECT_EQ(crashrate({"report", "--case", "second", "-o", "out/b.zip", "--verify"}).code, 0);
  EXPECT_THAT(all_in("out"), testing::AllOf(HasSubstr("words-of-second"), Not(HasSubstr("of-first")),
                                            Not(HasSubstr("first.toml"))));
}

TEST_F(Outputs, ReplaceOnlyTheirOwnKind) {
  const std::string script = "import os\nos.abort()\n";
  write("job.py", script);
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(crashrate({"run", "-n", "1", "job.py", "--json", "j", "--junit", "x", "--summary", "s"}).code,
              1);
    for (const char* file : {"r.md", "r.html", "r.zip"}) EXPECT_EQ(crashrate({"report", "-o", file}).code, 0);
    EXPECT_EQ(crashrate({"history", "-o", "h.html"}).code, 0);
    EXPECT_EQ(crashrate({"reduce", "--lines", "job.py", "-o", "small.py"}).code, 0);
  }
  write("small.py", script + "# edited\n");
  for (const auto& [name, text] : Variables{{"train.py", script},
                                            {"config.json", "{\"schema\": 2, \"a\": 1}"},
                                            {"notes.html", "<p>a"},
                                            {"small.py", script + "#"}}) {
    write(name, text);
    for (const Strings& command : std::vector<Strings>{{"run", "--json", name, "--", "true"},
                                                       {"run", "--junit", name, "--", "true"},
                                                       {"run", "--summary", name, "--", "true"},
                                                       {"report", "-o", name},
                                                       {"history", "-o", name},
                                                       {"reduce", "--lines", "job.py", "-o", name}}) {
      const Reply reply = crashrate(command);
      EXPECT_EQ(reply.code, 2) << shell_join(command);
      EXPECT_THAT(reply.err, HasSubstr("would overwrite"));
    }
    EXPECT_EQ(os::read_file(folder() / name), text);
  }
}

TEST_F(Outputs, OfTwoTriagesAtOnceNeverShareAFolder) {
  make_fifo("gate");
  const auto triage = [&](const std::string& code, const Strings& flags) {
    return start(concat({{"triage", "--yes", "--json", "-"}, flags, {"--", "sh", "-c", code}}));
  };
  Running first = triage("exit 139", {});
  Running second = triage("exit 134", {});
  const auto issue_of = [](Running& running) {
    return os::read_file(running.finish().json()["folder"].get<std::string>() + "/issue.md");
  };
  EXPECT_THAT(issue_of(first), HasSubstr("Suggested title: SIGSEGV"));
  EXPECT_THAT(issue_of(second), HasSubstr("Suggested title: SIGABRT"));

  Running waiting = triage("echo > gate; sleep 600", {"-o", "out"});
  std::ignore = lines_of("gate");
  EXPECT_THAT(triage("exit 139", {"-o", "out"}).finish().err, HasSubstr("another triage is writing"));
  kill(waiting.pid(), SIGTERM);
  waiting.finish();
  EXPECT_FALSE(fs::exists(folder() / "out"));
}

TEST_F(Outputs, OfADiagnosisStayInAStoreThatIsPrivateAndIgnored) {
  if (!os::find_program("valgrind", variables())) GTEST_SKIP() << "valgrind is not installed";
  write("project/input", "private");
  write("project/kept/mine", "");
  execute({"git", "init", "--quiet", "project"});
  const Reply reply = execute({"env", "-C", "project", program_path(), "run", "-n", "1", "--diagnose",
                               "--store", "kept", "--stdin", "input", "--", victim_path(), "segv"});
  EXPECT_THAT(reply.err, HasSubstr("check its use of the heap"));
  EXPECT_EQ(execute({"git", "-C", "project", "status", "--short", "-uall"}).out, "?? input\n?? kept/mine\n");
  for (const char* name : {"project/kept/files", "project/kept/store.db"})
    EXPECT_EQ(fs::status(folder() / name).permissions() & ~fs::perms::owner_all, fs::perms::none) << name;
}

}  // namespace
}  // namespace crashrate
