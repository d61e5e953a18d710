#include "base/error.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "report/phrases.h"
#include "report/sections.h"

namespace crashrate {
namespace {

class StatsCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.value("K", "", "Crashes", [this](const std::string& text) { crashes_ = parse_count(text); });
    flags.value("N", "", "Trials", [this](const std::string& text) { trials_ = parse_count(text); });
  }

  ExitCode execute(const Invocation& invocation) override {
    if (!crashes_ || !trials_)
      throw InputError("give the crashes and the trials, like `crashrate stats 3 30`");
    const stats::Count count{*crashes_, *trials_};
    if (count.n == 0) throw InputError("N is 0, and a rate needs at least one trial");
    if (count.k > count.n)
      throw InputError("{} crashes cannot come from {} trials; give K first", count.k, count.n);

    const double confidence = invocation.confidence();
    const Estimate fixed = estimate(count, Method::clopper_pearson, confidence);
    const Estimate watched = estimate(count, Method::confidence_sequence, confidence);
    std::string text = fmt::format(
        "A crash in {}.\nAs a one-sided bound, the rate is at most {}.\n"
        "If you chose when to stop by watching the results, the interval is {}.\n\n"
        "Clean trials in a row that show, with {} confidence, that a rate is\n",
        describe(fixed, confidence), percent(fixed.at_most), range_text(watched.interval),
        exact_percent(confidence));

    Json needed = Json::array();
    const auto add_claim = [&](double rate, const std::string& words) {
      const std::int64_t trials = stats::clean_trials_needed(rate, confidence);
      text += fmt::format("  below {}: {}\n", words, trials);
      needed.push_back({{"rate", rate}, {"trials", trials}});
    };
    for (const double rate : {0.1, 0.01, 0.001}) add_claim(rate, exact_percent(rate));
    if (count.k > 0)
      add_claim(fixed.interval.lower, percent(fixed.interval.lower) + ", the lower bound above");

    present(invocation, text,
            {{"crashes", count.k},
             {"trials", count.n},
             {"confidence", confidence},
             {"interval", name_of(Method::clopper_pearson)},
             {"rate", fixed.rate.value_or(0)},
             {"lower", fixed.interval.lower},
             {"upper", fixed.interval.upper},
             {"upper_one_sided", fixed.at_most},
             {"confidence_sequence", {{"lower", watched.interval.lower}, {"upper", watched.interval.upper}}},
             {"clean_trials_needed", needed}});
    return ExitCode::as_expected;
  }

 private:
  std::optional<std::int64_t> crashes_;
  std::optional<std::int64_t> trials_;
};

const Registered<StatsCommand> stats_command({150, "stats", "Give the interval for K crashes in N trials"});

}  // namespace
}  // namespace crashrate
