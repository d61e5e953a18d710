#include "os/files.h"
#include "privacy/mask.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

TEST(Secrets, AreMaskedHoweverTheyAreWritten) {
  for (const char* line : {"['--api-key', 'planted']",
                           "password=b'planted'",
                           R"("{\"password\": \"planted\"}")",
                           "\x1b[1mpassword\x1b[0m=\x1b[32mplanted\x1b[0m",
                           "('HF_TOKEN', 'planted')",
                           "<password>planted</password>",
                           "Name=a;AccountKey=planted==;",
                           "Uid=a;Pwd=planted;",
                           "https://a.invalid/b?sv=1&sig=planted",
                           "curl -s -u a:planted https://a.invalid",
                           "--env PASS=planted",
                           "TF_VAR_db=planted",
                           "{'api_key': 'planted'}",
                           "DB_PASSWORD: Optional[str] = 'planted'",
                           "password = '''a\nplanted'''",
                           "password = f'{a}planted'",
                           "password = (\n  'a'\n  'planted'\n)",
                           "os.environ.get('db_password', 'planted')",
                           "get(url, auth=('me', 'planted'))",
                           "add_argument('--password', '-p', default='planted')",
                           "password='$planted'",
                           "password='(planted'",
                           "password='{planted'"}) {
    EXPECT_THAT(Mask({}).text(line), Not(HasSubstr("planted")));
    if (!contains(line, "\x1b")) {
      EXPECT_THAT(Mask({}).code(line), Not(HasSubstr("planted")));
    }
  }
}

TEST(Secrets, AreNotSeenInWhatOnlyLooksLikeThem) {
  for (const std::string line :
       {"--pad_token_id=50256", "sort_key=length", "eos_token=</s>", "eos_token='<|endoftext|>'",
        "forward_pass=0.12", "lexer::token::parse_next", "/opt/app/home/x", "PWD=/data/x", "PASS: test_a",
        "max_tokens=1000", "key=value", "['user', 'password', 'email']", "password_file=a.txt",
        "if token == other", "password=${DB}", "PASSWORD=\"$db_password\"", "password = f'{given}'",
        "password: {{ a }}"}) {
    EXPECT_EQ(Mask({}).text(line), line);
    EXPECT_EQ(Mask({}).file("a.yaml", line), line);
    EXPECT_EQ(Mask({}).code(line), line);
  }
}

TEST(Secrets, InSettingsGoOnToTheirEnd) {
  EXPECT_EQ(Mask({}).file("a.yaml", "password: a b\r\ndb:\n  secret: >\n    c\n\n    d\n  host: e\n"),
            "password: [secret]\r\ndb:\n  secret: [secret]\n  host: e\n");
  EXPECT_EQ(Mask({.variables = {{"DB_PASSWORD", "$planted"}}}).text("a $planted"), "a [secret]");
}

using MaskedReports = Sandbox;

TEST_F(MaskedReports, KeepAChosenNameInCodeAndLeaveOutAModuleOfSecrets) {
  write("settings.py", "CUSTOMER = 'planted-one'\n");
  write("credentials.py", "A = 'planted-two'\n");
  write("x.py",
        "import os, credentials\nfrom settings import CUSTOMER\nprint(CUSTOMER, flush=True); os.abort()");
  run({"-n", "1", "x.py"});
  EXPECT_THAT(crashrate({"report", "--mask", "CUSTOMER"}).out,
              testing::AllOf(Not(HasSubstr("planted")), HasSubstr("import CUSTOMER"),
                             HasSubstr("credentials.py (its name")));
}

TEST_F(MaskedReports, FollowTheUsersChoiceAndHideEveryNameOfAParameter) {
  set_variable("TF_VAR_region", "planted-one");
  write("x.py", "import os, sys\nprint('Acme Ltd', sys.argv, flush=True); os.abort()");
  run({"-n", "1", "x.py", "--param", "signature=ghp_planted" + std::string(20, 'a'), "--param",
       "customer=planted-two", "--param", "api_key=shown-value", "--env", "PASS=plant"});
  const std::string report =
      crashrate({"report", "--mask", "customer", "--mask", "Acme", "--keep", "api_key"}).out;
  EXPECT_THAT(report, testing::AllOf(Not(HasSubstr("plant")), Not(HasSubstr("Acme")),
                                     HasSubstr("--api_key=shown-value"), HasSubstr("--customer=")));
  EXPECT_THAT(crashrate({"show", "--conditions"}).out, Not(HasSubstr("TF_VAR")));
  crashrate({"history", "-o", "h.html"});
  EXPECT_THAT(os::read_file(folder() / "h.html"), Not(HasSubstr("PASS=plant")));
}

}  // namespace
}  // namespace crashrate
