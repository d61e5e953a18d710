#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "cases/case_file.h"
#include "cases/targets.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "model/error.h"
#include "provision/provisioner.h"
#include "report/text.h"

namespace crashrate {
namespace {

struct Listed {
  Case spec;
  std::string obstacle;  ///< Empty if it can run here.
  bool installs = false;
};

std::string case_text(std::span<const Listed> variants) {
  const Case& first = variants.front().spec;
  std::string text =
      wrap(first.title.empty() ? first.name : fmt::format("{}: {}", first.name, first.title), 4);
  for (const auto& link : first.upstream) text += fmt::format("  {}\n", link);
  std::map<std::pair<std::string, bool>, Words> by_state;
  for (const auto& [spec, obstacle, installs] : variants)
    by_state[{obstacle, installs}].push_back(spec.variant);
  for (const auto& [state, names] : by_state) {
    const auto& [obstacle, installs] = state;
    const std::string_view how = installs ? "runs here after an install" : "runs here";
    text += wrap(fmt::format("  {}: {}", obstacle.empty() ? how : "cannot run", fmt::join(names, ", ")), 6);
    if (!obstacle.empty()) text += wrap("      " + obstacle, 6);
  }
  for (const auto& one : variants) {
    if (!one.spec.status.empty())
      text += wrap(fmt::format("  on record for {}: {}", one.spec.variant, one.spec.status), 6);
  }
  return text;
}

Json case_json(std::span<const Listed> variants) {
  Words names;
  Json details = Json::array();
  for (const auto& [spec, obstacle, installs] : variants) {
    names.push_back(spec.variant);
    details.push_back({{"name", spec.variant},
                       {"title", spec.title},
                       {"expect", name_of(spec.expect)},
                       {"status", text_or_null(spec.status)},
                       {"installs", installs},
                       {"runnable", obstacle.empty()},
                       {"reason", text_or_null(obstacle)}});
  }
  const Listed& first = variants.front();
  return {{"name", first.spec.name},
          {"title", first.spec.title},
          {"file", text_or_null(first.spec.file)},
          {"variants", names},
          {"upstream", first.spec.upstream},
          {"runnable", first.obstacle.empty()},
          {"reason", text_or_null(first.obstacle)},
          {"variant_details", details}};
}

class ListCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.values("TARGET", "", "Cases, files or folders to list (./cases and the shipped cases)", targets_);
    case_flags_.declare(flags, {"environment", "env"});
  }

  ExitCode execute(const Invocation& invocation) override {
    const std::vector<Listed> listed = checked(chosen_cases());
    Words blocks;
    Json cases = Json::array();
    for (auto first = listed.begin(); first != listed.end();) {
      const auto end = std::find_if(first + 1, listed.end(), [&](const Listed& next) {
        return next.spec.file != first->spec.file || next.spec.variant == default_variant;
      });
      blocks.push_back(case_text({first, end}));
      cases.push_back(case_json({first, end}));
      first = end;
    }
    present(invocation, fmt::format("{}", fmt::join(blocks, "\n")), {{"cases", cases}});
    return ExitCode::as_expected;
  }

 private:
  [[nodiscard]] std::vector<Case> chosen_cases() const {
    std::vector<Case> cases;
    const auto add = [&](std::vector<Case> more) { std::ranges::move(more, std::back_inserter(cases)); };
    for (const auto& target : targets_) add(resolve_target(target, Variants::all));
    if (targets_.empty()) {
      for (const auto& file : named_case_files()) add(read_case_file(file));
    }
    case_flags_.apply(cases);
    return cases;
  }

  static std::vector<Listed> checked(const std::vector<Case>& cases) {
    Provisioner provisioner(
        {say, [](const std::string&) { throw Unavailable("its environment was just removed"); }});
    std::vector<Listed> listed;
    for (const auto& spec : cases) {
      listed.push_back({spec});
      try {
        listed.back().installs = provisioner.check(spec);
      } catch (const Error& error) {
        listed.back().obstacle = error.what();
      }
    }
    return listed;
  }

  Words targets_;
  CaseFlags case_flags_;
};

}  // namespace

std::unique_ptr<Command> list_command() {
  return std::make_unique<ListCommand>();
}

}  // namespace crashrate
