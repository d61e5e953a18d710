#include "base/text.h"

#include <rapidcheck/gtest.h>

#include "base/pattern.h"
#include "base/time.h"
#include "os/command.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

TEST(Text, SpellsOutWhatATerminalWouldObey) {
  EXPECT_EQ(printable("\x1b[2Ja\rb\r\n\tc\xc2\x9b"), "\\x1b[2Ja\\x0db\n\tc\\x9b");
  EXPECT_EQ(printable("caf\xc3\xa9 \xff"), "caf\xc3\xa9 \xef\xbf\xbd");
}

RC_GTEST_PROP(Text, PrintableIsValidJsonTextWithNoEscapeCharacter, (const std::string& bytes)) {
  const std::string shown = printable(bytes);
  RC_ASSERT(nlohmann::json::parse(nlohmann::json(shown).dump()) == shown);
  RC_ASSERT(!contains(shown, "\x1b"));
  RC_ASSERT(printable(shown) == shown);
}

TEST(Text, CutsALineAtACharacter) {
  EXPECT_EQ(one_line("\xc3\xa9\xc3\xa9\xc3\xa9\n\xc3\xa9\xc3\xa9\xc3\xa9", 5), "\xc3\xa9\xc3\xa9...");
}

TEST(Text, ExpandsOnlyKnownPlaceholdersOnce) {
  const Variables values{{"a", "{b}"}, {"b", "2"}};
  EXPECT_EQ(expand("{a} {b} {c} ${b} {{b}} {", values), "{b} 2 {c} ${b} {2} {");
}

RC_GTEST_PROP(Text, AShellReadsBackAQuotedWord, (std::string word)) {
  std::erase(word, '\0');
  RC_ASSERT(os::run_command({{"sh", "-c", shell_join(Strings{"printf", "%s", word})}}).out == word);
}

TEST(Text, FingerprintsKeepPartsApart) {
  EXPECT_NE(fingerprint({"ab", "c"}), fingerprint({"a", "bc"}));
}

TEST(Duration, ReadsWhatPeopleWrite) {
  EXPECT_EQ(parse_duration("90").count(), 90);
  EXPECT_EQ(parse_duration("500ms").count(), 0.5);
  EXPECT_EQ(parse_duration("1h30m").count(), 5400);
  EXPECT_EQ(parse_duration("2 min").count(), 120);
  for (const char* bad : {"", "0", "-1s", "s", "1x", "1h30", "nan", "1e99"}) {
    EXPECT_THAT(error_from([&] { parse_duration(bad); }), HasSubstr("not a duration")) << bad;
  }
}

TEST(Duration, OnlyAnAgeMayBeOverAYear) {
  EXPECT_EQ(parse_age("730d"), std::chrono::days(730));
  EXPECT_THAT(error_from([] { parse_duration("730d"); }), HasSubstr("within a year"));
  EXPECT_THAT(error_from([] { parse_age("0d"); }), HasSubstr("above zero"));
}

RC_GTEST_PROP(Duration, ReadsBackWhatItWrites, ()) {
  const Seconds duration(*rc::gen::inRange(1, 100'000'000) / 1e3);
  RC_ASSERT(std::abs((parse_duration(format_duration(duration)) / duration) - 1) < 0.05);
}

TEST(Patterns, StayWithinALineUnlessTheyNameANewlineAndTakeAnyByte) {
  EXPECT_EQ(Pattern("^b([^x]*)").extract("a\nb\xff\nc"), "\xff");
  EXPECT_EQ(Pattern("a\\s+(b|bc)").extract("a\nbc"), "bc");
  EXPECT_EQ(Pattern("(?i)^(k)=.*").replace("K=1\nk=2", "\\1"), "K\nk");
}

}  // namespace
}  // namespace crashrate
