
#include "document/document.h"

namespace crashrate::doc {
namespace {

constexpr std::size_t page_width = 100;

std::string blocks_for_terminal(const Document& document, std::size_t indent);

/// Breaks a paragraph at spaces. Its first line starts with `lead`, and the others are indented.
std::string wrapped(std::string lead, std::string_view paragraph, std::size_t indent) {
  // Lines that a tool wrote follow the first as they are.
  const std::string_view rest = paragraph.substr(std::min(paragraph.find('\n'), paragraph.size()));
  paragraph.remove_suffix(rest.size());
  std::string text = std::move(lead);
  for (auto room = page_width - text.size(); paragraph.size() > room; room = page_width - indent) {
    auto cut = paragraph.rfind(' ', room);
    if (cut == std::string_view::npos) cut = paragraph.find(' ', room);
    if (cut == std::string_view::npos) break;
    text += fmt::format("{}\n{:{}}", paragraph.substr(0, cut), "", indent);
    paragraph.remove_prefix(cut + 1);
  }
  return text.append(paragraph).append(rest).append("\n");
}

struct Terminal {
  std::size_t indent;
  std::string margin = std::string(indent, ' ');

  std::string operator()(const Text& text) const {
    return wrapped(margin, text.text, std::max<std::size_t>(indent, 2));
  }

  std::string operator()(const Code& code) const {
    std::string text;
    for (const char c : code.text) text += (text.empty() || text.back() == '\n' ? margin : "") + c;
    return text.empty() || text.back() == '\n' ? text : text + "\n";
  }

  std::string operator()(const Table& table) const {
    std::vector<Strings> lines(table.header.empty() ? 0 : 1, table.header);
    for (const auto& row : table.rows) {
      Strings& line = lines.emplace_back();
      for (const auto& cell : row) line.push_back(one_line(cell.text, std::string::npos));
    }
    std::map<std::size_t, std::size_t> widths;
    for (const auto& line : lines) {
      for (std::size_t at = 0; at < line.size(); ++at) widths[at] = std::max(widths[at], line[at].size());
    }
    std::string text;
    for (const auto& line : lines) {
      text += margin;
      for (std::size_t at = 0; at < line.size(); ++at) text += fmt::format("{:<{}}  ", line[at], widths[at]);
      text.erase(text.find_last_not_of(' ') + 1) += '\n';
    }
    return text;
  }

  std::string operator()(const Plot& /*plot*/) const { return ""; }
  std::string operator()(const Strip& /*strip*/) const { return ""; }

  std::string operator()(const Section& section) const {
    const std::string lead = section.count.empty() ? margin : fmt::format("{}{:>4}  ", margin, section.count);
    const std::size_t inner = std::max(indent + 2, lead.size());
    const std::string body = blocks_for_terminal(section.body, inner);
    return body.empty() && section.style != Section::Style::item ? ""
                                                                 : wrapped(lead, section.title, inner) + body;
  }
};

/// At the top level, a blank line parts any two blocks but two paragraphs.
std::string blocks_for_terminal(const Document& document, std::size_t indent) {
  std::string text;
  bool after_text = false;
  for (const auto& [content] : document) {
    const std::string next = std::visit(Terminal{indent}, content);
    if (next.empty()) continue;
    const bool is_text = std::holds_alternative<Text>(content);
    text += (indent == 0 && !text.empty() && !(after_text && is_text) ? "\n" : "") + next;
    after_text = is_text;
  }
  return text;
}

}  // namespace

std::string to_terminal(const Document& document) {
  return printable(blocks_for_terminal(document, 0));
}

}  // namespace crashrate::doc
