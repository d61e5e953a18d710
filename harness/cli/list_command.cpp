#include "base/error.h"
#include "cases/targets.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "document/document.h"
#include "prepare/preparer.h"

namespace crashrate {
namespace {

struct Listed {
  Case spec;
  std::string obstacle;  ///< Empty if it can run here.
  bool installs = false;
};

doc::Block case_item(std::span<const Listed> variants) {
  const Case& first = variants.front().spec;
  doc::Document body = doc::paragraphs(first.upstream);
  std::map<std::pair<std::string, bool>, Strings> by_state;
  for (const auto& [spec, obstacle, installs] : variants)
    by_state[{obstacle, installs}].push_back(spec.variant);
  for (const auto& [state, names] : by_state) {
    const auto& [obstacle, installs] = state;
    const std::string how = installs ? "runs here after an install: " : "runs here: ";
    body.push_back(obstacle.empty() ? doc::item(how + join(names, ", "), {})
                                    : doc::item("cannot run: " + join(names, ", "), {doc::Text{obstacle}}));
  }
  for (const auto& one : variants) {
    if (!one.spec.status.empty())
      body.push_back(doc::item(fmt::format("on record for {}: {}", one.spec.variant, one.spec.status), {}));
  }
  return doc::item(first.title.empty() ? first.name : fmt::format("{}: {}", first.name, first.title), body);
}

Json case_json(std::span<const Listed> variants) {
  Strings names;
  Json details = Json::array();
  for (const auto& [spec, obstacle, installs] : variants) {
    names.push_back(spec.variant);
    details.push_back({{"name", spec.variant},
                       {"title", spec.title},
                       {"expect", name_of(spec.counting.expect)},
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
    flags.values("TARGET", "", "Cases, files or folders to list (./cases and the shipped cases)",
                 into(targets_));
    case_flags_.declare(flags, {"environment", "env"});
  }

  ExitCode execute(const Invocation& invocation) override {
    const std::vector<Listed> listed = checked(chosen_cases());
    doc::Document blocks;
    Json cases = Json::array();
    for (auto first = listed.begin(); first != listed.end();) {
      const auto end = std::find_if(first + 1, listed.end(), [&](const Listed& next) {
        return next.spec.file != first->spec.file || next.spec.variant == default_variant;
      });
      blocks.push_back(case_item({first, end}));
      cases.push_back(case_json({first, end}));
      first = end;
    }
    present(invocation, to_terminal(blocks), {{"cases", cases}});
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
    Preparer preparer(
        {say, [](const std::string&) { throw Unavailable("its environment was just removed"); }});
    std::vector<Listed> listed;
    for (const auto& spec : cases) {
      listed.push_back({spec});
      try {
        listed.back().installs = preparer.check(spec);
      } catch (const Error& error) {
        listed.back().obstacle = error.what();
      }
    }
    return listed;
  }

  Strings targets_;
  CaseFlags case_flags_;
};

const Registered<ListCommand> list_command({130, "list", "List the cases, and whether each can run here"});

}  // namespace
}  // namespace crashrate
