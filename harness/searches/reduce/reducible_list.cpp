#include <algorithm>

#include "os/files.h"
#include "searches/reduce/python_helper.h"
#include "searches/reduce/reducible.h"

namespace crashrate {
namespace {

/// The reverse, then every order of up to three items, or each swap of neighbours among more.
std::vector<Words> other_orders(const Words& items) {
  std::vector<Words> orders;
  const auto add = [&](const Words& order) {
    if (order != items && std::ranges::count(orders, order) == 0) orders.push_back(order);
  };
  add({items.rbegin(), items.rend()});
  for (std::size_t index = 1; index < items.size(); ++index) {
    Words swapped = items;
    std::swap(swapped[index - 1], swapped[index]);
    add(swapped);
  }
  if (items.size() == 3) {
    add({items[1], items[2], items[0]});
    add({items[2], items[0], items[1]});
  }
  return orders;
}

class Items final : public ReducibleList {
 public:
  Items(const ReducePlan& plan, const Campaign& campaign) : plan_(plan), campaign_(campaign) {}

  std::string original() const override { return text_of(plan_.list()); }
  bool lists_candidates() const override { return plan_.unit() != Unit::items; }

  Words starts(const std::vector<TrialRecord>& faults) override {
    const auto is_module = [](const UsedFile& file) { return extension_of(file.path) == ".py"; };
    for (const auto& trial : faults)
      uses_local_module_ |=
          trial.ending.used && std::ranges::count_if(trial.ending.used->read, is_module) > 1;
    return {original()};
  }

  Case case_for(const std::string& candidate) override {
    Case spec = with(items_of(candidate));
    spec.variant = name_for(items_of(candidate));
    return spec;
  }

  std::string describe(const std::string& candidate, Reduction& answer) const override {
    answer.minimal = items_of(candidate);
    answer.left = std::ssize(answer.minimal);
    const Case spec = with(answer.minimal);
    if (plan_.unit() == Unit::items) {
      answer.script = candidate;
      answer.command = spec.work.command;
      return ".txt";
    }
    if (!is_python()) return ".sh";
    answer.script =
        written_out(campaign_, spec, uses_local_module_ ? Words{spec.work.source.parent_path()} : Words{});
    return ".py";
  }

  Case case_for_result(const Reduction& answer) override {
    Case spec = case_for(text_of(answer.minimal));
    spec.variant += " (fresh trials)";
    return is_python() && plan_.unit() != Unit::items ? case_for_written(spec, answer.script_file) : spec;
  }

  void examine(Reducer& reducer, Reduction& answer) const override {
    for (std::size_t index = 0; index < answer.minimal.size(); ++index) {
      Words rest = answer.minimal;
      rest.erase(rest.begin() + index);
      if (reducer.test(text_of(rest)) == Shows::nothing) answer.unproven.push_back(answer.minimal[index]);
    }
    answer.order_matters = false;
    for (const auto& order : other_orders(answer.minimal)) {
      const Shows shows = reducer.test(text_of(order));
      if (shows == Shows::nothing) answer.order_matters.reset();
      if (shows != Shows::no_fault) continue;
      answer.order_matters = true;
      answer.clean_order = order;
      return;
    }
  }

 private:
  [[nodiscard]] bool is_python() const { return extension_of(plan_.cases.at(0).work.source) == ".py"; }

  [[nodiscard]] Case with(const Words& items) const {
    Case spec = plan_.cases.at(0);
    if (plan_.unit() == Unit::items) return with_items(spec, plan_.pattern, items);
    (plan_.unit() == Unit::preloads ? spec.work.preload : spec.work.imports) = items;
    return spec;
  }

  /// Long lists would all be cut to the same start, so they go by their size and a digest.
  [[nodiscard]] std::string name_for(const Words& items) const {
    Words names;
    for (const auto& item : items) names.push_back(std::filesystem::path(item).filename());
    if (const std::string all = join(names, ","); all.size() <= 60) return all.empty() ? "(none)" : all;
    return fmt::format("{} of {} [{}]", items.size(), plan_.list().size(), fingerprint(items, 6));
  }

  const ReducePlan& plan_;
  const Campaign& campaign_;
  bool uses_local_module_ = false;
};

}  // namespace

Edited ReducibleList::edit(const std::string& candidate, const Pass& /*pass*/,
                           const std::vector<Stretch>& stretches) const {
  const Words items = items_of(candidate);
  Edited edited{items.size()};
  for (const auto& [first, end] : stretches)
    edited.candidates.emplace_back(
        text_of(concat({{items.begin(), items.begin() + first}, {items.begin() + end, items.end()}})));
  return edited;
}

Case with_items(Case spec, const Words& pattern, const Words& items) {
  Words& words = spec.work.source.empty() ? spec.work.command : spec.work.arguments;
  words.clear();
  for (const auto& word : pattern) {
    if (word != items_word) {
      words.push_back(word);
      continue;
    }
    for (const auto& item : items) words.push_back(escaped_for_trial(item));
  }
  return spec;
}

std::unique_ptr<Reducible> reducible_list(const ReducePlan& plan, const Campaign& campaign) {
  return std::make_unique<Items>(plan, campaign);
}

}  // namespace crashrate
