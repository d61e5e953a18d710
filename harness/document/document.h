#pragma once

#include <variant>

#include "base/text.h"

// What is to be said, apart from how it is shown. All text in it is plain, and may come from a trial: the
// three renderers do all the escaping.
namespace crashrate::doc {

struct Block;
using Document = std::vector<Block>;

struct Text {
  enum class Style : std::uint8_t { plain, minor, warning };

  std::string text;
  Style style = Style::plain;
};

/// Lines that are shown as they are.
struct Code {
  std::string text;
  std::string language = "text";
};

/// A rate and its bounds, each from 0 to 1.
struct Range {
  double lower = 0;
  double upper = 0;
  std::optional<double> rate;
};

struct Cell {
  std::string text;
  std::optional<Range> bar;
  bool strong = false;
  std::vector<Range> spans;  ///< The parts of a whole that its row is about. Only HTML draws them.
};

struct Table {
  using Row = std::vector<Cell>;

  Strings header;  ///< May be empty.
  std::vector<Row> rows;
};

/// A rate over trials or runs. Only HTML draws it.
struct Plot {
  std::string caption;
  std::vector<Range> points;
  Strings columns;  ///< A name for each point, to draw it as a column. Empty for one band through all.
  std::vector<std::size_t> dashed_before;
  double top = 1;
  std::string top_label;
  std::string left_label;
  std::string right_label;
};

/// A small square for each trial. Only HTML draws it.
struct Strip {
  enum class Mark : std::uint8_t { pass, other, fault };

  std::vector<std::pair<Mark, std::string>> squares;
};

struct Section {
  enum class Style : std::uint8_t {
    heading,
    item,  ///< Its title is a sentence, and its body the details.
    fold,  ///< Closed until the reader opens it.
  };

  Style style = Style::heading;
  std::string title;
  Document body;
  std::string count;  ///< Stands before an item's title.
};

struct Block {
  std::variant<Text, Code, Table, Plot, Strip, Section> content;

  template <typename T>
    requires(std::is_aggregate_v<T>)
  Block(T one) : content(std::move(one)) {}
};

inline Block section(std::string title, Document body) {
  return Section{Section::Style::heading, std::move(title), std::move(body)};
}

inline Block item(std::string title, Document body, std::string count = "") {
  return Section{Section::Style::item, std::move(title), std::move(body), std::move(count)};
}

/// Renderers leave out empty code, and a fold or a heading with nothing under it.
inline Block fold(std::string title, Document body) {
  return Section{Section::Style::fold, std::move(title), std::move(body)};
}

inline Block folded_code(std::string title, std::string text) {
  return fold(std::move(title), {Code{std::move(text)}});
}

inline Document paragraphs(const Strings& sentences) {
  Document document;
  for (const auto& sentence : sentences) document.emplace_back(Text{sentence});
  return document;
}

inline Document operator+(Document first, Document second) {
  std::ranges::move(second, std::back_inserter(first));
  return first;
}

inline void operator+=(Document& first, Document second) {
  first = std::move(first) + std::move(second);
}

/// Lines of up to 100 columns, with nothing that a terminal would obey.
std::string to_terminal(const Document& document);

/// GitHub's Markdown. To stay within `most_bytes` it shortens long code and long lists, and says so.
std::string to_markdown(const Document& document, std::size_t most_bytes, int first_level = 3);

/// How every such page starts.
inline constexpr std::string_view page_start = R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
)";

/// One page that loads nothing and runs no script.
std::string to_html(std::string_view title, const Document& document);

}  // namespace crashrate::doc
