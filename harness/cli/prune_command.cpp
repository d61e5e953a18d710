#include "cli/commands.h"
#include "cli/output.h"
#include "searches/run/known_crash.h"
#include "store/store.h"

namespace crashrate {
namespace {

class PruneCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.value("--older-than", "TIME", "Remove runs that began this long ago, such as 180d",
                [this](const std::string& text) {
                  // Elsewhere that would be seconds, which here would remove nearly everything.
                  if (to_number(text)) throw InputError("give a unit, like {}d", text);
                  if (text.ends_with('m') && to_number(text.substr(0, text.size() - 1)))
                    throw InputError("{0} could mean months; write {0}in for minutes, or give days", text);
                  age_ = parse_age(text);
                });
    flags.value("--keep", "N", "Keep the latest N runs, whatever their age; 0 alone empties the store",
                [this](const std::string& text) { keep_ = parse_count(text); });
  }

  ExitCode execute(const Invocation& invocation) override {
    if (!age_ && !keep_) throw InputError("say which runs to remove, with --older-than or --keep");
    const auto [runs, spared, undated] = choose(Store::open(invocation.store));
    if (!runs.empty() &&
        !confirm(invocation, fmt::format("{} would be removed for good, from {} to {}.",
                                         counted(std::ssize(runs), "run"), runs.front().id, runs.back().id)))
      throw InputError("nothing was removed; pass --yes to agree without being asked");

    Store store = Store::open_or_create(invocation.store);
    const Strings removed = store.remove(runs);
    std::string text = fmt::format("Removed {}.\n", counted(std::ssize(removed), "run"));
    if (spared > 0)
      text += fmt::format("Kept {} that known crashes are judged by.\n", counted(spared, "old run"));
    if (undated > 0) text += fmt::format("Kept {} dated in the future.\n", counted(undated, "run"));
    if (removed.size() < runs.size()) text += "Those that a harness is working on stay.\n";
    try {
      if (!removed.empty()) store.shrink();
    } catch (const Error& error) {
      text +=
          fmt::format("The store keeps its size, and later runs will reuse the space: {}.\n", error.what());
    }
    present(invocation, text, {{"removed", removed}});
    return ExitCode::as_expected;
  }

 private:
  struct Choice {
    std::vector<RunEntry> runs;
    std::int64_t spared = 0;
    std::int64_t undated = 0;
  };

  [[nodiscard]] Choice choose(const Store& store) const {
    auto runs = store.runs();
    std::erase_if(runs, [](const RunEntry& run) { return is_stage(run.id); });
    const bool empties_store = keep_ == 0 && !age_;
    // Nobody knows how old these are, so they neither go nor take the place of today's.
    const auto undated = empties_store ? 0 : std::erase_if(runs, std::mem_fn(&RunEntry::is_from_future));
    runs.resize(runs.size() - std::min<std::size_t>(runs.size(), keep_.value_or(0)));
    std::erase_if(runs, [&](const RunEntry& run) { return age_ && unix_now() - run.started < *age_; });
    const auto needed = empties_store ? std::set<RunKey>() : runs_behind_known_crashes(store);
    const auto spared = std::erase_if(runs, [&](const RunEntry& run) { return needed.contains(run.key); });
    return {std::move(runs), static_cast<std::int64_t>(spared), static_cast<std::int64_t>(undated)};
  }

  std::optional<Seconds> age_;
  std::optional<std::int64_t> keep_;
};

const Registered<PruneCommand> prune_command({110, "prune", "Remove old runs from the store"});

}  // namespace
}  // namespace crashrate
