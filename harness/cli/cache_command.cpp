#include "cli/commands.h"
#include "cli/output.h"
#include "environments/environment_cache.h"

namespace crashrate {
namespace {

std::string environment_line(const CachedEnvironment& one) {
  return fmt::format("  {:>9}  used {}  {}\n             {}\n", format_size(one.bytes),
                     format_time(one.last_used, "%Y-%m-%d"),
                     one.title.empty() ? "(not complete)" : one_line(one.title, 100), one.prefix.string());
}

class CacheCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.value("ACTION", "", "list (the default) or prune", [this](const std::string& action) {
      if (action != "list" && action != "prune")
        throw InputError("unknown action \"{}\"; {}", action, suggest(action, {"list", "prune"}));
      prune_ = action == "prune";
    });
    flags.value("--older-than", "TIME",
                "Only environments that have not been used for this long, such as 30d",
                [this](const std::string& text) { age_ = parse_age(text); });
  }

  ExitCode execute(const Invocation& invocation) override {
    auto environments = cached_environments();
    std::erase_if(environments,
                  [&](const CachedEnvironment& one) { return age_ && unix_now() - one.last_used < *age_; });
    if (prune_ && !environments.empty()) {
      if (!confirm(invocation, "these would be removed:\n" + listing(environments))) {
        throw InputError("nothing was removed; pass --yes to agree without being asked");
      }
      std::erase_if(environments, [](const CachedEnvironment& one) {
        const bool removed = remove_environment(one.prefix);
        if (!removed) say(one.prefix.string() + " is in use, and stays");
        return !removed;
      });
    }

    Json entries = Json::array();
    std::int64_t bytes = 0;
    for (const auto& one : environments) {
      bytes += one.bytes;
      entries.push_back({{"prefix", one.prefix},
                         {"title", one.title},
                         {"complete", !one.title.empty()},
                         {"bytes", one.bytes},
                         {"last_used", format_time(one.last_used)}});
    }
    const std::string total =
        fmt::format("{}{}, {}.\n", prune_ ? "Removed " : "", counted(std::ssize(environments), "environment"),
                    format_size(bytes));
    present(invocation, (prune_ ? "" : listing(environments)) + total,
            {{prune_ ? "removed" : "environments", entries}});
    return ExitCode::as_expected;
  }

 private:
  static std::string listing(const std::vector<CachedEnvironment>& environments) {
    std::string text;
    for (const auto& one : environments) text += environment_line(one);
    return text;
  }

  bool prune_ = false;
  std::optional<Seconds> age_;
};

const Registered<CacheCommand> cache_command({120, "cache",
                                              "List or prune the environments that were built"});

}  // namespace
}  // namespace crashrate
