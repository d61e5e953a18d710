
#include "document/document.h"

namespace crashrate::doc {
namespace {

/// `room` is the most that one block may take, and bounds the length of every list.
struct Markdown {
  std::size_t room;
  int level;

  /// One line that makes no markup, link or mention. Within a tag of HTML, GitHub reads no Markdown.
  [[nodiscard]] std::string prose(std::string_view text, bool in_html = false) const {
    std::string escaped;
    for (const char c : one_line(text, std::min<std::size_t>(2000, 40 + (room / 10)))) {
      if (c == '<' || c == '&') {
        escaped += c == '<' ? "&lt;" : "&amp;";
      } else if (c == '@' || c == '#') {
        escaped += fmt::format("&#{};&#8203;", int{c});
      } else {
        escaped += !in_html && contains("\\`*_[]>|~$", {&c, 1}) ? std::string{'\\', c} : std::string(1, c);
      }
    }
    return escaped;
  }

  template <typename Item, typename Render>
  [[nodiscard]] std::string list(std::span<const Item> items, Render render) const {
    const std::size_t shown = std::min(items.size(), 8 + (room / 250));
    std::string text;
    for (const auto& one : items.first(shown)) text += render(one);
    return shown == items.size()
               ? text
               : text + fmt::format("\n{} more are left out here.\n\n", items.size() - shown);
  }

  std::string operator()(const Document& document) const {
    // Headings stay, however many other blocks are left out before them.
    const auto headings = std::ranges::find_if(document, [](const Block& block) {
      const auto* section = std::get_if<Section>(&block.content);
      return section != nullptr && section->style == Section::Style::heading;
    });
    const auto render = [&](const Block& block) { return std::visit(*this, block.content); };
    return list(std::span(document.begin(), headings), render) +
           list(std::span(headings, document.end()), render);
  }

  std::string operator()(const Text& text) const {
    return fmt::format("{0}{1}{0}\n\n", text.style == Text::Style::warning ? "**" : "", prose(text.text));
  }

  std::string operator()(const Code& code) const {
    std::string content = printable(code.text);
    if (trim(content).empty()) return "";
    // A source is of use only whole, so it gets more room than a log.
    if (const std::size_t most = code.language == "text" ? room / 4 : room; content.size() > most)
      content = printable(fmt::format("{}\n[{} characters are left out here; the bundle has them]\n{}",
                                      content.substr(0, most / 2), content.size() - most,
                                      content.substr(content.size() - (most / 2))));
    // The fence is longer than any run of backticks inside, so that nothing can close it early.
    std::size_t longest = 2;
    for (std::size_t run = 0; const char c : content)
      longest = std::max(longest, run = c == '`' ? run + 1 : 0);
    return fmt::format("{0}{1}\n{2}{3}{0}\n\n", std::string(longest + 1, '`'), code.language, content,
                       content.ends_with('\n') ? "" : "\n");
  }

  std::string operator()(const Table& table) const {
    if (table.rows.empty()) return "";
    std::string header = "|";
    std::string rule = "|";
    for (const auto& name : table.header.empty() ? Strings(table.rows.front().size()) : table.header) {
      header += fmt::format(" {} |", prose(name));
      rule += "---|";
    }
    const std::string rows = list(std::span(table.rows), [&](const Table::Row& row) {
      std::string line = "|";
      for (const auto& cell : row)
        line += fmt::format(" {0}{1}{0} |", cell.strong ? "**" : "", prose(cell.text));
      return line + "\n";
    });
    return fmt::format("{}\n{}\n{}\n", header, rule, rows);
  }

  std::string operator()(const Plot& /*plot*/) const { return ""; }
  std::string operator()(const Strip& /*strip*/) const { return ""; }

  std::string operator()(const Section& section) const {
    const std::string body = Markdown{room, level + 1}(section.body);
    const std::string title = prose(section.title, section.style == Section::Style::fold);
    if (section.style == Section::Style::item)
      return fmt::format("{}{}\n\n{}", section.count.empty() ? "" : "**" + prose(section.count) + "** ",
                         title, body);
    if (body.empty()) return "";
    if (section.style == Section::Style::heading)
      return fmt::format("{:#<{}} {}\n\n{}", "", level, title, body);
    return fmt::format("<details><summary>{}</summary>\n\n{}</details>\n\n", title, body);
  }
};

}  // namespace

std::string to_markdown(const Document& document, std::size_t most_bytes, int first_level) {
  for (std::size_t room = most_bytes;;) {
    room = room * 3 / 4;
    std::string text = Markdown{room, first_level}(document);
    if (text.size() <= most_bytes || room == 0) return text;
  }
}

}  // namespace crashrate::doc
