#include "privacy/mask.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

TEST(Masking, RemovesEachKindAndSaysSo) {
  Mask mask({"/data/ada", "ada", "gpu7.lab.example", {{"MY_TOKEN", "s3cr3t-value"}, {"USE_TOKEN", "1"}}});
  EXPECT_EQ(mask.text("s3cr3t-value /data/ada/x /home/bob/y ada@gpu7 adam 1"),
            "[secret] ~/x ~/y [user]@[host] adam 1");
  EXPECT_EQ(mask.text("DB_PASSWORD=abcd --api-key efgh https://me:pw@example.org max_tokens=1000 "
                      "Authorization: Bearer ijkl"),
            "DB_PASSWORD=[secret] --api-key [secret] https://[secret]@example.org max_tokens=1000 "
            "Authorization: [secret]");
  for (const char* line : {"PASSWORD=\"ab planted\"", "x --password 'a planted b'", "SECRET_KEY_BASE=planted",
                           "Cookie: a=1; b=planted", "postgres://bob:p@planted@db/x", "--pwd planted"}) {
    EXPECT_THAT(mask.text(line), Not(HasSubstr("planted")));
  }
  EXPECT_EQ(mask.code("export API_TOKEN=planted\npad_token = '[PAD]'; sort_key = 'created_at'"),
            "export API_TOKEN=[secret]\npad_token = '[PAD]'; sort_key = 'created_at'");
  EXPECT_EQ(mask.text("hf_" + std::string(30, 'a')), "[secret]");
  EXPECT_EQ(mask.code("token = next(it); password = 'abcdefg'"), "token = next(it); password = '[secret]'");
  EXPECT_THAT(mask.masked(), ElementsAre("home folders", "secrets", "the host name", "the user name"));
}

class Reports : public Sandbox {
 protected:
  [[nodiscard]] std::string report(const std::string& format) const {
    const Reply reply = crashrate({"report", "--format", format, "-o", "report"});
    EXPECT_EQ(reply.code, 0) << reply.err;
    return format != "bundle" ? os::read_file(folder() / "report")
                              : python(
                                    "z = zipfile.ZipFile('report'); [sys.stdout.buffer.write(z.read(n)) for "
                                    "n in z.namelist()]")
                                    .out;
  }

  Reply python(const std::string& code) const {
    return execute({"python3", "-c", "import hashlib, json, sys, zipfile\n" + code});
  }

  void run_cpp_repro() const {
    write("src/fault.h", "inline void fault(int* p) { *p = 1; }\n");
    write("src/x.cpp",
          "#include <string>\n#include \"fault.h\"\nint main(int, char** v) { if (std::stoi(v[1] + 4) % 2 == "
          "0) fault(nullptr); }\n");
    run({"-n", "10", "src/x.cpp", "--param", "t={trial}"});
  }
};

TEST_F(Reports, HoldNoPlantedSecretOrName) {
  set_variable("SERVICE_TOKEN", "planted-one");
  set_variable("USER", "plantedname");
  write("job.sh",
        "#!/bin/sh\necho $SERVICE_TOKEN $2 $DB_PASSWORD $A_TOKEN $USER /home/plantedhome/x; kill -SEGV $$");
  run({"-n", "2", "--env", "DB_PASSWORD=planted-two", "--", "env", "A_TOKEN=planted-four", "./job.sh",
       "--token", "planted-three"});
  for (const char* format : {"md", "html", "bundle"}) {
    EXPECT_THAT(report(format),
                testing::AllOf(Not(HasSubstr("planted")), HasSubstr("Masked: home folders, secrets")))
        << format;
  }
}

TEST_F(Reports, KeepAChildsMarkupAndEscapeCodesAsText) {
  run({"-n", "1", "--", "sh", "-c",
       R"(printf '````\n</details></pre><script>document.title="owned"</script>\033[2J @someone'; exit 1)"});
  const std::string markdown = report("md");
  EXPECT_THAT(markdown, testing::AllOf(HasSubstr("`````text\n````\n</details>"), Not(HasSubstr("\x1b")),
                                       HasSubstr("&lt;script")));
  EXPECT_THAT(report("html"), testing::AllOf(Not(HasSubstr("<script")), Not(HasSubstr("\x1b"))));
}

TEST_F(Reports, StayWithinGitHubsLimitsWithHugeLogsAndSources) {
  write("big.sh",
        "#!/bin/sh\nhead -c 200000000 /dev/zero | tr '\\0' '`'; exit 139\n" + std::string(300'000, '#'));
  run({"-n", "1", "--", "./big.sh"});
  EXPECT_LT(report("md").size(), 65536);
  EXPECT_THAT(report("bundle"), HasSubstr("bytes omitted"));
  EXPECT_LT(fs::file_size(folder() / "report"), 1'000'000);
}

TEST_F(Reports, GiveTheSourceAsItWasRunAndStepsThatWork) {
  run_cpp_repro();
  run({"-n", "4", "src/x.cpp", "--param", "t={trial}", "--trace", "off", "--store", ".crashrate"});
  run_cpp_repro();
  fs::remove_all(folder() / "src");
  const std::string markdown = report("md");
  EXPECT_THAT(markdown, testing::AllOf(HasSubstr("SIGSEGV in fault (5 of 10 runs)"),
                                       Not(HasSubstr("Describe the bug")), HasSubstr("### Versions"),
                                       testing::ContainsRegex("Without tracing[^\n]*2 of 4")));
  fs::create_directory(folder() / "src");
  python(R"(import re
text = open('report').read()
for name, body in re.findall(r'Save this as (\S+):\n\n```cpp\n(.*?)```', text, re.S): open(name, 'w').write(body)
open('steps', 'w').write(re.search(r'```sh\n(.*?)```', text, re.S)[1]))");
  EXPECT_THAT(execute({"sh", "steps"}).words(), HasSubstr("5 exit 0 5 exit 139"));
}

TEST_F(Reports, SurviveAFailureOfCollectEnv) {
  write("site/torch-2.0.dist-info/INSTALLER", "pip");
  write("site/torch/__init__.py", "raise SystemExit(3)");
  set_variable("PYTHONPATH", folder() / "site");
  run({"-n", "1", "--", "python3", "-c", "import os; os.abort(); import torch"});
  EXPECT_THAT(report("md"),
              testing::AllOf(HasSubstr("collect_env failed: exit code 3"), HasSubstr("Describe the bug"),
                             HasSubstr("pip install torch==2.0")));
}

TEST_F(Reports, RenderInABrowserAndFitAPhone) {
  if (!os::find_program("chromium", os::current_variables())) GTEST_SKIP() << "chromium is not installed";
  crashrate({"bisect", "--values", "1,2,3", "--", "sh", "-c",
             "echo '<img src=x onerror=alert(1)>'; [ {} = 1 ] || exit 139 #" + std::string(150, 'x')});
  write("page.html", report("html"));
  write(
      "frame.html",
      "<iframe src=page.html width=360 onload=\"const d = this.contentDocument; document.body.textContent = "
      "[d.documentElement.scrollWidth <= 360, d.images.length, d.querySelectorAll('.bar').length > 3, "
      "d.querySelectorAll('svg').length]\"></iframe>");
  set_variable("TMPDIR", "/tmp");
  const Reply reply = execute({"chromium", "--headless", "--no-sandbox", "--disable-background-networking",
                               "--allow-file-access-from-files", "--user-data-dir=profile", "--dump-dom",
                               "file://" + (folder() / "frame.html").string()});
  EXPECT_THAT(reply.out, HasSubstr("true,0,true,1"));
}

TEST_F(Reports, ABundleAsksAndThenReplaysToTheSameSignature) {
  run_cpp_repro();
  const auto signature = crashrate({"show", "--json", "-"}).result()["signatures"][0]["id"];
  std::ignore = report("bundle");
  fs::remove_all(folder() / "src");
  const Reply refused = crashrate({"replay", "report", "--store", "other"});
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.err, HasSubstr("| inline void fault"));
  EXPECT_FALSE(fs::exists(folder() / "other"));

  const Reply reply = crashrate({"replay", "report", "--store", "other", "--yes", "--json", "-"});
  EXPECT_EQ(reply.code, 0);
  EXPECT_EQ(reply.json()["reproduced"], true);
  EXPECT_EQ(reply.result()["trials"], 2);
  EXPECT_EQ(reply.result()["signatures"][0]["id"], signature);
  const Reply absent = crashrate({"replay", "report", "--yes", "--param", "t=1"});
  EXPECT_THAT(absent.words(), testing::AllOf(HasSubstr("did not appear"), HasSubstr("as high as 12.2%")));
}

TEST_F(Reports, AReplayGetsInheritedSettingsAndScriptsThatAShellRuns) {
  write("sub/job.sh", "#!/bin/sh\n[ $OMP_NUM_THREADS != 7 ] || exit 139");
  set_variable("OMP_NUM_THREADS", "7");
  run({"-n", "3", "--", "sh", "-c", "true; sub/job.sh"});
  EXPECT_THAT(report("bundle"),
              testing::AllOf(HasSubstr("chmod +x sub/job.sh"), HasSubstr("env OMP_NUM_THREADS=7")));
  fs::remove_all(folder() / "sub");
  set_variable("OMP_NUM_THREADS", "1");
  EXPECT_EQ(crashrate({"replay", "report", "--yes", "--json", "-"}).json()["reproduced"], true);
}

TEST_F(Reports, TheBundlesOfEarlierReleasesStillReplay) {
  for (const char* name : {"format-1.zip", "format-1-stack.zip", "format-2.zip"})
    EXPECT_EQ(crashrate({"replay", victim_path(name), "--yes", "--json", "-"}).json()["reproduced"], true)
        << name;
  // An abort that is not in the reported function is another crash.
  const Strings elsewhere{"--yes", "--json", "-", "--env", "CXXFLAGS=-Dparse=render"};
  EXPECT_EQ(
      crashrate(concat({{"replay", victim_path("format-1-stack.zip")}, elsewhere})).json()["reproduced"],
      false);
}

TEST_F(Reports, EachKindOfBadBundleIsRefusedWithNothingRunOrLeft) {
  run({"-n", "1", "--", "touch", folder() / "ran"});
  fs::remove(folder() / "ran");
  std::ignore = report("bundle");
  const std::string sign = "; m['sha256']['case.json'] = hashlib.sha256(f['case.json']).hexdigest()";
  for (const auto& [damage, cause] : Variables{
           {"m['format'] = 4", "has format 4"},
           {"f['report.md'] += b'x'", "does not match the manifest"},
           {"f['sources/extra.py'] = b''", "does not match the manifest"},
           {"del f['trials.csv']", "is missing"},
           {"m = []", "manifest is damaged"},
           {"f['../../ran'] = b''", "not a path inside"},
           {"f['/tmp/ran'] = b''", "not a path inside"},
           {"i = zipfile.ZipInfo('link'); i.external_attr = 0o120777 << 16; f[i] = b'/etc'", "is a link"},
           {"f['huge'] = bytes(200 << 20)", "expands to over"},
           {"f.update({str(n): b'' for n in range(3000)})", "entries"},
           {"f['case.json'] = b'[' * 100000" + sign, "nested too deeply"},
           {R"(f['case.json'] = b'{"spec": {"source": "../x.py"}}')" + sign, "not among its files"},
           {R"(f['case.json'] = b'{"reported": {"conditions": {"packages": [{"name": "a\\n-i x"}]}}}')" +
                sign,
            "no name or version"},
       }) {
    python(
        "z = zipfile.ZipFile('report'); f = {n: z.read(n) for n in z.namelist()}; m = "
        "json.loads(f['manifest.json'])\n" +
        damage +
        "\nf['manifest.json'] = json.dumps(m)\nwith zipfile.ZipFile('bad.zip', 'w', 8) as out: "
        "[out.writestr(n, b) for n, b in f.items()]");
    const Reply reply = crashrate({"replay", "bad.zip", "--yes"});
    EXPECT_EQ(reply.code, 2) << damage;
    EXPECT_THAT(reply.err, HasSubstr(cause));
  }
  write("cut.zip", os::read_file(folder() / "report").substr(0, 500));
  EXPECT_THAT(crashrate({"replay", "cut.zip", "--yes"}).err, HasSubstr("damaged"));
  EXPECT_FALSE(fs::exists(folder() / "ran"));
  EXPECT_TRUE(fs::is_empty(folder() / "tmp"));
}

}  // namespace
}  // namespace crashrate
