#include "report/history.h"

namespace crashrate {
namespace {

double share_of(stats::Count count) {
  return static_cast<double>(count.k) / static_cast<double>(count.n);
}

bool rises(const RateChange& change) {
  return share_of(change.alarm.after) > share_of(change.alarm.before);
}

doc::Plot rates_plot(const Series& series, double confidence) {
  const auto day = [](const HistoryRun& one) { return format_time(one.started, "%Y-%m-%d"); };
  doc::Plot plot{.caption = fmt::format("Each column is one run: the bar is its rate, and the thin line its "
                                        "{} interval. A dashed line marks a change.",
                                        exact_percent(confidence)),
                 .top = 0,
                 .left_label = day(series.runs.front()),
                 .right_label = day(series.runs.back())};
  for (const auto& one : series.runs) {
    const auto& [count, rate, interval, at_most] = one.faults;
    plot.points.push_back({interval.lower, interval.upper, rate});
    add_to(plot.columns, "{}: {} of {} ({})", one.run, count.k, count.n, range_text(interval));
    plot.top = std::max(plot.top, interval.upper);
  }
  plot.top_label = percent(plot.top);
  for (const auto& change : series.changes) plot.dashed_before.push_back(change.alarm.likeliest);
  return plot;
}

doc::Block runs_table(const Series& series, double confidence, Detail detail) {
  const std::size_t all = series.runs.size();
  const std::size_t shown = detail == Detail::full ? all : std::min<std::size_t>(all, 14);
  doc::Table table{{"run", "faults", "rate", exact_percent(confidence) + " interval", "notes"}};
  for (const auto& one : std::span(series.runs).last(shown)) {
    const auto& [count, rate, interval, at_most] = one.faults;
    Strings notes;
    if (one.set_aside > 0) add_to(notes, "{} set aside", one.set_aside);
    if (one.mixed) notes.emplace_back("mixed libraries");
    if (one.commit) add_to(notes, "{:.10}{}", one.commit->hash, one.commit->dirty ? ", dirty" : "");
    if (!one.driver.empty()) notes.push_back("driver " + one.driver);
    const auto faults = fmt::format("{} of {}", count.k, count.n);
    table.rows.push_back(
        {{one.run}, {faults}, {rate ? percent(*rate) : ""}, {range_text(interval)}, {join(notes, "; ")}});
  }
  return doc::fold(shown == all ? counted(all, "run")
                                : fmt::format("The last {} of {} runs; --all lists each", shown, all),
                   {table});
}

Json history_run_json(const HistoryRun& one) {
  const Estimate& faults = one.faults;
  return {{"run", one.run},
          {"started", format_time(one.started)},
          {"commit", revision_json(one.commit)},
          {"conditions", one.conditions},
          {"driver", text_or_null(one.driver)},
          {"trials", faults.count.n},
          {"set_aside", one.set_aside},
          {"mixed_libraries", one.mixed},
          {"faults",
           {{"count", faults.count.k},
            {"rate", faults.rate ? Json(*faults.rate) : Json()},
            {"lower", faults.interval.lower},
            {"upper", faults.interval.upper}}}};
}

Json rate_change_json(const Series& series, const RateChange& change) {
  const stats::Alarm& alarm = change.alarm;
  const auto run = [&](std::size_t one) { return series.runs.at(one).run; };
  const auto side = [](stats::Count count) { return Json{{"faults", count.k}, {"trials", count.n}}; };
  return {{"direction", rises(change) ? "rose" : "fell"},
          {"run", run(alarm.likeliest)},
          {"earliest", run(alarm.earliest)},
          {"latest", run(alarm.latest)},
          {"noticed", run(alarm.raised)},
          {"before", side(alarm.before)},
          {"after", side(alarm.after)},
          {"evidence", alarm.bayes_factor},
          {"differences", differences_json(change.differences)}};
}

}  // namespace

Document change_document(const Series& series, const RateChange& change, Detail detail) {
  const stats::Alarm& alarm = change.alarm;
  const auto run = [&](std::size_t one) { return series.runs.at(one).run; };
  const auto side = [](stats::Count count) {
    return fmt::format("{} of {} ({})", count.k, count.n, percent(share_of(count)));
  };
  const std::string doubt =
      alarm.earliest == alarm.latest
          ? ""
          : fmt::format(", or any from {} to {}", run(alarm.earliest), run(alarm.latest));
  const std::string warning = fmt::format("Warning: the fault rate {} from {} to {}, with the run {}{}.",
                                          rises(change) ? "rose" : "fell", side(alarm.before),
                                          side(alarm.after), run(alarm.likeliest), doubt);
  Document document{doc::Text{warning, doc::Text::Style::warning}};
  if (change.differences.empty())
    document.emplace_back(doc::Text{"Nothing that was recorded differs across the change."});
  return document + differences_item("What differs across the change", change.differences, detail);
}

Document history_document(const History& history, Detail detail) {
  Document document;
  for (const auto& series : history.series) {
    Document body{doc::Text{series.settings, doc::Text::Style::minor}, rates_plot(series, history.confidence),
                  runs_table(series, history.confidence, detail)};
    for (const auto& change : series.changes) body += change_document(series, change, detail);
    const bool has_namesake = std::ranges::any_of(history.series, [&](const Series& other) {
      return label(other.spec) == label(series.spec) && other.spec.origin != series.spec.origin;
    });
    const std::string where = has_namesake && !series.spec.origin.empty() ? ", in " + series.spec.origin : "";
    document.push_back(doc::section(one_line(label(series.spec) + where, 100), body));
  }
  return document.empty() ? Document{doc::Text{"No run has a trial to show."}} : document;
}

Json history_json(const History& history) {
  Json all = Json::array();
  for (const auto& series : history.series) {
    Json json{{"case", series.spec.name},
              {"variant", series.spec.variant},
              {"file", text_or_null(series.spec.origin)},
              {"settings", series.settings},
              {"runs", Json::array()},
              {"changes", Json::array()}};
    for (const auto& one : series.runs) json["runs"].push_back(history_run_json(one));
    for (const auto& change : series.changes) json["changes"].push_back(rate_change_json(series, change));
    all.push_back(json);
  }
  return {{"confidence", history.confidence}, {"series", all}};
}

}  // namespace crashrate
