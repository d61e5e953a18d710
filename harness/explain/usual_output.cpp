#include "explain/usual_output.h"

#include <cmath>

#include "base/pattern.h"
#include "explain/printed_line.h"

namespace crashrate {
namespace {

/// How many times the greatest noise of the plain trials is "far more".
constexpr double margin = 20;
/// Rounding does not move a number by this share of it. Later in a run, the drift that it starts can.
constexpr double wild_share = 0.01;
/// Rounding that is too rare to show in a few trials, as a share: where no number varies, and where some do.
constexpr double unseen_rounding = 1e-5;
constexpr double unseen_noise = 1e-4;
/// A count of right answers changes by one where a score is rounded another way. A smaller one may be of
/// errors.
constexpr double least_count = 10;

using Trials = std::vector<PrintedLines>;

double nth_least(std::vector<double> values, std::size_t index) {
  std::ranges::nth_element(values, values.begin() + static_cast<std::ptrdiff_t>(index));
  return values[index];
}

/// What the trials print in one place.
struct Spread {
  std::size_t line = 0;
  PrintedNumber median;
  double noise = 0;

  [[nodiscard]] double size() const { return std::abs(median.value); }

  [[nodiscard]] bool is_wild() const {
    // What is left of a sum that cancels is all rounding.
    constexpr double next_to_nothing = 1e-5;
    const bool may_be_rounded = !median.is_integer || size() >= least_count;
    return noise >
           std::max({wild_share * size(), next_to_nothing, may_be_rounded ? 2.5 * median.last_place : 0});
  }

  [[nodiscard]] double least_allowed(bool is_noisy) const {
    if (median.is_integer) return is_noisy && size() >= least_count ? 1.5 : 0;
    const bool is_exact = !is_noisy && size() == std::floor(size()) && size() < (1 << 24);
    const bool has_many_digits = median.last_place < 2e-3 || size() >= 100 * median.last_place;
    const double share = is_noisy ? unseen_noise : unseen_rounding;
    return std::max(is_exact ? 0 : share * size(), has_many_digits ? 1.5 * median.last_place : 0);
  }
};

/// The noise is the least distance from the median within which `within` of the trials lie.
std::vector<Spread> spreads_of(const Trials& trials, std::size_t within) {
  std::vector<Spread> spreads;
  for (std::size_t line = 0; line < trials.front().size(); ++line) {
    for (std::size_t slot = 0; slot < trials.front()[line].numbers.size(); ++slot) {
      Spread spread{line, {.last_place = HUGE_VAL, .is_integer = true}};
      std::vector<double> values;
      for (const auto& trial : trials) {
        const PrintedNumber& number = trial[line].numbers[slot];
        values.push_back(number.value);
        spread.median.last_place = std::min(spread.median.last_place, number.last_place);
        spread.median.is_integer &= number.is_integer;
      }
      spread.median.value = nth_least(values, values.size() / 2);
      for (double& value : values) value = std::abs(value - spread.median.value);
      spread.noise = nth_least(values, within - 1);
      spreads.push_back(spread);
    }
  }
  return spreads;
}

/// Trials drift apart, some sooner than others. So each number also takes the noise that the same field has
/// in all lines until twice as late.
std::vector<double> shared_noise(const PrintedLines& model, const std::vector<Spread>& spreads) {
  std::map<std::pair<std::string, std::size_t>, std::vector<std::size_t>> fields;
  for (std::size_t index = 0; const auto& line : model) {
    for (std::size_t slot = 0; slot < line.numbers.size(); ++slot)
      fields[{line.words, slot}].push_back(index++);
  }
  std::vector<double> noise(spreads.size());
  for (const auto& [field, indexes] : fields) {
    double most = 0;
    double most_share = 0;
    for (std::size_t at = 0, ahead = 0; at < indexes.size(); ++at) {
      for (; ahead < std::min(indexes.size(), (2 * at) + 3); ++ahead) {
        const Spread& other = spreads[indexes[ahead]];
        most = std::max(most, other.noise);
        if (other.noise > 0) most_share = std::max(most_share, std::min(1.0, other.noise / other.size()));
      }
      const Spread& own = spreads[indexes[at]];
      noise[indexes[at]] = std::max(own.noise, std::min(most, most_share * own.size()));
    }
  }
  return noise;
}

UsualOutput usual_among(const Trials& trials, std::size_t within) {
  const auto spreads = spreads_of(trials, within);
  const auto noise = shared_noise(trials.front(), spreads);
  const auto first_noisy = std::ranges::find_if(spreads, [](const Spread& one) { return one.noise > 0; });
  UsualOutput usual{.is_noisy = first_noisy != spreads.end()};
  for (const auto& line : trials.front()) usual.lines.push_back({line.text});
  for (std::size_t index = 0; const auto& spread : spreads) {
    const double allowed = std::max(margin * noise[index++], spread.least_allowed(usual.is_noisy));
    usual.lines[spread.line].values.push_back(spread.median.value);
    usual.lines[spread.line].allowed.push_back(spread.is_wild() ? -1 : allowed);
  }
  return usual;
}

bool has_usual_numbers(const UsualLine& usual, const PrintedLine& line) {
  if (line.numbers.size() != std::min(usual.values.size(), usual.allowed.size())) return false;
  for (std::size_t slot = 0; const auto& number : line.numbers) {
    if (usual.allowed[slot] >= 0 && std::abs(number.value - usual.values[slot]) > usual.allowed[slot])
      return false;
    ++slot;
  }
  return true;
}

/// How many lines fit, from the first on.
std::size_t fitting(const UsualOutput& usual, const PrintedLines& model, const PrintedLines& lines) {
  std::size_t at = 0;
  while (at < std::min(model.size(), lines.size()) && model[at].words == lines[at].words &&
         has_usual_numbers(usual.lines[at], lines[at]))
    ++at;
  return at;
}

bool has_same_words(const PrintedLines& a, const PrintedLines& b) {
  return std::ranges::equal(a, b, {}, &PrintedLine::words, &PrintedLine::words);
}

/// The largest group that print the same words.
Trials most_alike(const Trials& trials, bool by_values) {
  Trials most;
  for (const auto& model : trials) {
    if (2 * most.size() > trials.size()) break;
    Trials alike;
    for (const auto& trial : trials) {
      if (auto lines = in_order_of(model, trial, by_values); has_same_words(model, lines))
        alike.push_back(std::move(lines));
    }
    if (alike.size() > most.size()) most = std::move(alike);
  }
  return most;
}

/// It starts from the noise of the closer half, so that wrong trials do not pass for noise, and takes in each
/// trial that fits.
Trials without_wrong_ones(Trials doubted) {
  const PrintedLines model = doubted.front();
  Trials right;
  UsualOutput usual = usual_among(doubted, (doubted.size() / 2) + 1);
  while (true) {
    const auto fit = std::ranges::stable_partition(
        doubted, [&](const PrintedLines& lines) { return fitting(usual, model, lines) < lines.size(); });
    if (fit.empty()) return right;
    right.insert(right.end(), fit.begin(), fit.end());
    doubted.erase(fit.begin(), fit.end());
    usual = usual_among(right, right.size());
  }
}

std::string disagreement_among(const Trials& trials) {
  const PrintedLines& first = trials.front();
  std::string example = "in how many lines match";
  for (std::size_t line = first.size(); line-- > 0;) {
    for (const auto& other : trials) {
      if (line < other.size() && (other[line].words != first[line].words ||
                                  !std::ranges::equal(other[line].numbers, first[line].numbers, {},
                                                      &PrintedNumber::value, &PrintedNumber::value)))
        example = fmt::format("as in \"{}\" and \"{}\"", whole_words(first[line].text, 50),
                              whole_words(other[line].text, 50));
    }
  }
  return fmt::format(
      "plain trials disagree wildly, {}. The program needs a fixed seed. If only times or a bar differ, name "
      "the part to compare, like (?P<check>loss \\S+)",
      example);
}

/// Rounding starts small. Chance starts large, or at least ends so in most numbers.
bool lacks_seed(const Trials& trials) {
  auto noisy = spreads_of(trials, trials.size());
  std::erase_if(noisy, [](const Spread& one) { return one.noise == 0; });
  if (noisy.empty()) return false;
  const Spread& first = noisy.front();
  const bool starts_large =
      first.noise > std::max(wild_share / 10 * first.size(), 2.5 * first.median.last_place);
  return std::ranges::any_of(noisy,
                             [&](const Spread& one) { return one.line == first.line && one.is_wild(); }) ||
         (starts_large && 2 * std::ranges::count_if(noisy, &Spread::is_wild) > std::ssize(noisy));
}

/// Empty if they disagree wildly.
Trials right_ones(const Trials& all, bool by_values) {
  const Trials right = without_wrong_ones(most_alike(all, by_values));
  return 2 * right.size() <= all.size() || lacks_seed(right) ? Trials{} : right;
}

}  // namespace

UsualOutput learn_output(const std::vector<Strings>& trials) {
  const std::int64_t count = std::ssize(trials);
  if (count < fewest_to_learn_from)
    return {.trials = count,
            .problem = fmt::format("--check-output needs {} plain trials that pass, and had {}",
                                   fewest_to_learn_from, count)};
  Trials all;
  for (const auto& lines : trials) all.emplace_back(lines.begin(), lines.end());
  Trials right = right_ones(all, false);
  if (right.empty()) right = right_ones(all, true);
  if (right.empty()) return {.trials = count, .problem = disagreement_among(all)};
  if (right.front().empty())
    return {.trials = count, .problem = "plain trials print no line that matches --check-output"};
  static const Pattern not_a_number(R"((?i)\bnan\b)");
  if (const std::string& last = right.front().back().text; not_a_number.found_in(last))
    return {.trials = count,
            .problem = fmt::format(
                "most plain trials end with a NaN, in \"{}\"; --check-nan says where it comes from",
                whole_words(last, 80))};
  UsualOutput usual = usual_among(right, right.size());
  usual.trials = count;
  return usual;
}

std::optional<WrongLine> first_wrong_line(const UsualOutput& usual, const Strings& lines, bool is_whole) {
  PrintedLines model;
  for (const auto& line : usual.lines) model.emplace_back(line.text);
  const PrintedLines seen = in_order_of(model, {lines.begin(), lines.end()}, false);
  std::size_t at = fitting(usual, model, seen);
  const bool has_as_many = model.size() == seen.size();
  if (has_as_many &&
      (at == model.size() || fitting(usual, model, in_order_of(model, seen, true)) == model.size()))
    return std::nullopt;
  // A traceback can match too, and the ranks of a job that died are in no order.
  const bool is_same_line = at < std::min(model.size(), seen.size()) && model[at].label == seen[at].label;
  if (!is_whole && !is_same_line) return std::nullopt;

  // A number that has changed says more than new wording does.
  std::size_t past_wording = at;
  while (has_as_many && past_wording < seen.size() &&
         (!seen[past_wording].numbers.empty() || seen[past_wording].words == model[past_wording].words) &&
         has_usual_numbers(usual.lines[past_wording], seen[past_wording]))
    ++past_wording;
  const bool is_wording = has_as_many && past_wording == seen.size();
  if (!is_wording) at = past_wording;
  return WrongLine{static_cast<std::int64_t>(at) + 1, at < model.size() ? model[at].text : "",
                   at < seen.size() ? seen[at].text : "", is_wording};
}

bool is_among(const std::string& line, const UsualOutput& usual) {
  const PrintedLine own(line);
  return std::ranges::any_of(usual.lines, [&](const UsualLine& one) {
    return has_usual_numbers(one, own) && PrintedLine(one.text).words == own.words;
  });
}

}  // namespace crashrate
