#include <algorithm>

#include "os/files.h"
#include "searches/reduce/reduce.h"
#include "workload/python.h"
#include "workload/reducible.h"

namespace crashrate {
namespace {

class Items final : public ReducibleList {
 public:
  Items(const ReducePlan& plan, ReductionSite site) : plan_(plan), site_(std::move(site)) {}

  std::string original() const override { return text_of(plan_.list()); }
  bool lists_candidates() const override { return plan_.what != Unit::items; }

  Strings starts(const std::vector<TrialRecord>& faults) override {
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

  std::string describe(const std::string& candidate, Remains& answer) const override {
    ReducibleList::describe(candidate, answer);
    const Case spec = with(answer.minimal);
    if (plan_.what == Unit::items) {
      answer.script = candidate;
      answer.command = spec.work.command;
      return ".txt";
    }
    if (!is_python()) return ".sh";
    answer.script =
        written_out(site_, spec, uses_local_module_ ? Strings{spec.work.source.parent_path()} : Strings{});
    return ".py";
  }

  Case case_for_result(const Remains& answer) override {
    Case spec = case_for(text_of(answer.minimal));
    spec.variant += " (fresh trials)";
    return is_python() && plan_.what != Unit::items ? case_for_written(site_, spec, answer.script_file)
                                                    : spec;
  }

 private:
  [[nodiscard]] bool is_python() const { return kind_of(site_.spec.work).takes_imports(); }

  [[nodiscard]] Case with(const Strings& items) const {
    Case spec = plan_.cases.at(0);
    if (plan_.what == Unit::items) return with_items(spec, plan_.pattern, items);
    (plan_.what == Unit::preloads ? spec.work.preload : spec.work.imports) = items;
    return spec;
  }

  /// Long lists would all be cut to the same start, so they go by their size and a digest.
  [[nodiscard]] std::string name_for(const Strings& items) const {
    Strings names;
    for (const auto& item : items)
      names.push_back(plan_.what == Unit::preloads || os::is_file(item) ? fs::path(item).filename().string()
                                                                        : item);
    if (const std::string all = join(names, ","); all.size() <= 60) return all.empty() ? "(none)" : all;
    return fmt::format("{} of {} [{}]", items.size(), plan_.list().size(), fingerprint(items, 6));
  }

  const ReducePlan& plan_;
  ReductionSite site_;
  bool uses_local_module_ = false;
};

}  // namespace

Case with_items(Case spec, const Strings& pattern, const Strings& items) {
  Strings& words = spec.work.source.empty() ? spec.work.command : spec.work.arguments;
  if (contains(spec.work.serving.client, items_word)) {
    spec.work.serving.items.clear();
    std::ranges::transform(items, std::back_inserter(spec.work.serving.items), escaped_for_trial);
  }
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

std::unique_ptr<Reducible> reducible_list(const ReducePlan& plan, const ReductionSite& site) {
  return std::make_unique<Items>(plan, site);
}

}  // namespace crashrate
