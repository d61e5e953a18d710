
#include <array>

#include "document/document.h"

namespace crashrate::doc {
namespace {

constexpr std::string_view style = R"css(
:root { color-scheme: light dark; --text: #1c2128; --dim: #59636e; --page: #fff; --panel: #f3f5f7; --line: #d1d9e0;
        --fault: #cf222e; --band: #cf222e33; --other: #bf8700; --pass: #b6c2cf; }
@media (prefers-color-scheme: dark) {
  :root { --text: #e6edf3; --dim: #9198a1; --page: #0d1117; --panel: #161b22; --line: #3d444d;
          --fault: #ff7b72; --band: #ff7b7244; --other: #d29922; --pass: #3d4956; }
}
body { max-width: 58rem; margin: 0 auto; padding: 1rem; font: 16px/1.5 system-ui, sans-serif; color: var(--text);
       background: var(--page); overflow-wrap: anywhere; }
h1 { font-size: 1.4rem; line-height: 1.3 } h2, h3 { font-size: 1.1rem; margin-top: 2rem } h3 { font-size: 1rem }
pre { padding: .7rem; overflow-x: auto; font-size: .8rem; background: var(--panel); border-radius: 6px }
summary { cursor: pointer; padding: .3rem 0 }
table { width: 100%; border-collapse: collapse; font-size: .9rem }
th, td { padding: .35rem .4rem; text-align: left; border-bottom: 1px solid var(--line) }
th, small { color: var(--dim); font-weight: normal } td { min-width: 4em }
.item { margin-left: 1rem } .warning { color: var(--fault); font-weight: 600 }
.bar { position: relative; height: .8rem; background: var(--panel) }
.bar > * { position: absolute; height: 100% } .bar span { min-width: 2px; background: var(--band) }
.bar b { width: 4px; margin-left: -2px; background: var(--fault) }
.spans { display: block; width: 100%; min-width: 12rem; height: 1rem; background: var(--panel); fill: var(--dim) }
.warning .spans { fill: var(--fault) }
.plot { display: grid; grid-template-columns: auto 1fr; gap: 0 .4rem }
.plot svg { width: 100%; height: 10rem; background: var(--panel) }
.axis { display: flex; justify-content: space-between } .axis.up { flex-direction: column; text-align: right }
.plot polygon { fill: var(--band) } .plot rect { fill: var(--fault) }
.plot polyline.bounds { stroke: var(--dim); stroke-width: 1 }
.plot line { stroke: var(--text); stroke-dasharray: 4; vector-effect: non-scaling-stroke }
.plot polyline { fill: none; stroke: var(--fault); stroke-width: 2; vector-effect: non-scaling-stroke }
.strip { display: flex; flex-wrap: wrap; gap: 2px }
i { display: inline-block; width: 11px; height: 11px; background: var(--pass) }
i.fault { background: var(--fault) } i.other { background: var(--other); border-radius: 50% }
)css";

std::string escaped(std::string_view text) {
  std::string markup;
  for (const char c : printable(text))
    markup += contains("<>&\"'", {&c, 1}) ? fmt::format("&#{};", int{c}) : std::string(1, c);
  return markup;
}

std::string bar(const Range& range) {
  return fmt::format(R"(<div class="bar"><span style="left:{:.2f}%;width:{:.2f}%"></span>{}</div>)",
                     100 * range.lower, 100 * (range.upper - range.lower),
                     range.rate ? fmt::format(R"(<b style="left:{:.2f}%"></b>)", 100 * *range.rate) : "");
}

/// One part in thousands must still be seen.
std::string picture_of(const std::vector<Range>& spans) {
  constexpr double narrowest = 0.006;
  std::string shapes;
  for (const auto& span : spans)
    shapes += fmt::format(R"(<rect x="{:.4f}" width="{:.4f}" height="1"/>)",
                          std::min(span.lower, 1 - narrowest), std::max(span.upper - span.lower, narrowest));
  return spans.empty()
             ? ""
             : R"(<svg class="spans" viewBox="0 0 1 1" preserveAspectRatio="none">)" + shapes + "</svg>";
}

/// SVG that is 100 high, with one unit of width for each point.
std::string shapes_of(const Plot& plot) {
  const auto y = [&](double rate) { return 99 - (98 * std::min(1.0, rate / plot.top)); };
  std::string shapes;
  std::string line;
  std::string band;
  for (std::size_t x = 0; x < plot.points.size(); ++x) {
    const auto& [lower, upper, rate] = plot.points[x];
    if (plot.columns.empty()) {
      const auto at = [&](double height) { return fmt::format("{}.5,{:.2f} ", x, y(height)); };
      line += at(rate.value_or(0));
      band.insert(0, at(upper)).append(at(lower));
      continue;
    }
    const double top = y(rate.value_or(0));
    shapes += fmt::format(
        R"(<g><title>{4}</title><rect x="{0}.15" width=".7" y="{1:.2f}" height="{5:.2f}"/><polyline class="bounds" points="{0}.5,{2:.2f} {0}.5,{3:.2f}"/></g>)",
        x, top, y(lower), y(upper), escaped(plot.columns.at(x)), 100 - top);
  }
  for (const auto x : plot.dashed_before)
    shapes += fmt::format(R"(<line x1="{0}" x2="{0}" y1="0" y2="100"/>)", x);
  return band.empty() ? shapes
                      : fmt::format(R"({}<polygon points="{}"/><polyline points="{}"/>)", shapes, band, line);
}

struct Html {
  int level;

  std::string operator()(const Document& document) const {
    std::string markup;
    for (const auto& block : document) markup += std::visit(*this, block.content);
    return markup;
  }

  std::string operator()(const Text& text) const {
    if (text.style == Text::Style::minor)
      return fmt::format("<p><small>{}</small></p>\n", escaped(text.text));
    return fmt::format("<p{}>{}</p>\n", text.style == Text::Style::warning ? R"( class="warning")" : "",
                       escaped(text.text));
  }

  std::string operator()(const Code& code) const {
    return trim(code.text).empty() ? "" : fmt::format("<pre>{}</pre>\n", escaped(code.text));
  }

  std::string operator()(const Table& table) const {
    std::string rows;
    for (const auto& name : table.header) rows += fmt::format("<th>{}</th>", escaped(name));
    for (const auto& row : table.rows) {
      rows += "</tr>\n<tr>";
      for (const auto& cell : row) {
        rows += fmt::format("<td{}>{}{}</td>", cell.strong ? R"( class="warning")" : "", escaped(cell.text),
                            cell.bar ? bar(*cell.bar) : picture_of(cell.spans));
      }
    }
    return table.rows.empty() ? "" : fmt::format("<table><tr>{}</tr></table>\n", rows);
  }

  std::string operator()(const Plot& plot) const {
    return fmt::format(R"(<div class="plot"><div class="axis up"><small>{}</small><small>0%</small></div>
<svg viewBox="0 0 {} 100" preserveAspectRatio="none" role="img" aria-label="{}">{}</svg>
<span></span><div class="axis"><small>{}</small><small>{}</small></div></div>
)",
                       escaped(plot.top_label), plot.points.size(), escaped(plot.caption), shapes_of(plot),
                       escaped(plot.left_label), escaped(plot.right_label)) +
           (*this)(Text{plot.caption, Text::Style::minor});
  }

  std::string operator()(const Strip& strip) const {
    constexpr std::array classes{"pass", "other", "fault"};
    std::string squares;
    for (const auto& [mark, tip] : strip.squares)
      squares += fmt::format(R"(<i class="{}" title="{}"></i>)", classes.at(static_cast<std::size_t>(mark)),
                             escaped(tip));
    return fmt::format(R"(<div class="strip">{}</div>
<p><small><i></i> passed <i class="fault"></i> the fault <i class="other"></i> another ending</small></p>
)",
                       squares);
  }

  std::string operator()(const Section& section) const {
    const std::string body = Html{level + 1}(section.body);
    const std::string title = escaped(section.title);
    if (section.style == Section::Style::item)
      return fmt::format("<p><strong>{}</strong> {}</p><div class=\"item\">{}</div>\n",
                         escaped(section.count), title, body);
    if (body.empty()) return "";
    return section.style == Section::Style::fold
               ? fmt::format("<details><summary>{}</summary>{}</details>\n", title, body)
               : fmt::format("<h{0}>{1}</h{0}>\n{2}", level, title, body);
  }
};

}  // namespace

std::string to_html(std::string_view title, const Document& document) {
  return fmt::format(R"({3}<title>{0}</title><style>{1}</style></head>
<body><h1>{0}</h1>
{2}</body></html>
)",
                     escaped(title), style, Html{2}(document), page_start);
}

}  // namespace crashrate::doc
