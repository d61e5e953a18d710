#include "document/document.h"

#include <gmock/gmock.h>

namespace crashrate::doc {
namespace {

using testing::HasSubstr;
using testing::Not;

/// The text in every place that can hold one.
Document everywhere(const std::string& text) {
  const Plot plot{text, {{0, 1, 0.5}}, {text}, {}, 1, text, text, text};
  return {section(text, {item(text, {fold(text, {Code{text}})}, text), Text{text}, Table{{text}, {{{text}}}},
                         plot, Strip{{{Strip::Mark::fault, text}}}})};
}

TEST(Renderers, KeepTextAsTextWhereverItStands) {
  const Document document = everywhere("\x1b[2J\"><script>@someone | [a](b)");
  EXPECT_THAT(to_terminal(document), Not(HasSubstr("\x1b")));
  EXPECT_THAT(to_html("<script>", document),
              testing::AllOf(Not(HasSubstr("<script")), Not(HasSubstr("\x1b"))));
  std::string markdown = to_markdown(document, 10000);
  markdown.erase(markdown.find("```text"), markdown.rfind("```") - markdown.find("```text"));
  EXPECT_THAT(markdown, HasSubstr(R"(someone \| \[a\](b) |)"));
  for (const char* markup : {"\x1b", "<script", "@someone"}) EXPECT_THAT(markdown, Not(HasSubstr(markup)));
}

TEST(Renderers, TheTerminalIndentsWrapsAndAlignsColumns) {
  const std::string word(60, 'x');
  const Document document{section("case", {item("crashed", {Code{"f\ng"}}, "12"), Text{word + " " + word}}),
                          Table{{"a", "b"}, {{{"long"}, {"1"}}}}, fold("empty", {Code{}})};
  EXPECT_EQ(to_terminal(document), "case\n    12  crashed\n        f\n        g\n  " + word + "\n  " + word +
                                       "\n\na     b\nlong  1\n");
}

TEST(Renderers, MarkdownKeepsItsHeadingsWithinALimit) {
  const Document many(5000, item(std::string(2000, '@'), {Code{std::string(9000, '`')}}));
  const std::string text =
      to_markdown({section("First", many + Document{section("Last", {Text{"end"}})})}, 65000);
  EXPECT_LE(text.size(), 65000);
  EXPECT_THAT(text, testing::AllOf(HasSubstr("more are left out"), HasSubstr("#### Last\n\nend")));
}

}  // namespace

}  // namespace crashrate::doc
