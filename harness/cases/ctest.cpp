#include "cases/ctest.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/pattern.h"
#include "os/command.h"
#include "os/files.h"

namespace crashrate {
namespace {

/// False if only ctest knows what the property means.
bool apply_property(const std::string& name, const nlohmann::json& value, Case& spec) {
  if (name == "WORKING_DIRECTORY") {
    spec.work.directory = value.get<std::string>();
  } else if (name == "TIMEOUT") {
    if (value > 0) spec.options.timeout = Seconds(value.get<double>());
  } else if (name == "ENVIRONMENT") {
    for (const std::string pair : value)
      spec.work.env[pair.substr(0, pair.find('='))] = pair.substr(pair.find('=') + 1);
  } else if (name == "SKIP_REGULAR_EXPRESSION" && value.size() == 1 && contains(value.dump(), "  SKIPPED ")) {
    // gtest_discover_tests sets this.
    spec.counting.skipped = "[  SKIPPED ]";
  } else {
    return contains(
        Strings{"LABELS", "COST", "PROCESSORS", "RUN_SERIAL", "RESOURCE_LOCK", "DEPENDS", "DEF_SOURCE_LINE"},
        name);
  }
  return true;
}

/// Nothing for a test that is disabled, or only serves others.
std::optional<Case> case_of_test(const nlohmann::json& test, const fs::path& folder) {
  static const Pattern special(R"([^A-Za-z0-9_/ -])");
  const std::string name = test.at("name");
  Case spec{.name = name, .work = {.directory = folder, .command = test.value("command", Strings{})}};
  if (spec.work.command.empty())
    throw InputError("the test {} has no program; build {} first", name, folder.string());
  bool is_plain = true;
  for (const auto& property : test.value("properties", nlohmann::json::array())) {
    const std::string key = property.at("name");
    if (key == "FIXTURES_SETUP" || key == "FIXTURES_CLEANUP" ||
        (key == "DISABLED" && property.at("value") == true))
      return std::nullopt;
    is_plain &= apply_property(key, property.at("value"), spec);
  }
  edit_texts(spec.work, [](std::string& text) { text = escaped_for_trial(text); });
  if (is_plain) return spec;
  spec.counting.skipped = "***Skipped";
  spec.work.command = {"ctest",     "--test-dir", folder,
                       "--verbose", "-R",         "^" + special.replace(name, R"(\\\0)") + "$"};
  return spec;
}

}  // namespace

bool is_ctest_folder(const fs::path& folder) {
  return os::is_file(folder / "CTestTestfile.cmake");
}

std::vector<Case> ctest_cases(const fs::path& folder, const std::string& pattern) {
  const auto listed =
      os::run_command({{"ctest", "--show-only=json-v1", "-R", pattern.empty() ? "." : pattern},
                       os::current_variables(),
                       Seconds(600),
                       folder});
  const auto list = nlohmann::json::parse(listed.out, nullptr, false);
  if (!listed.succeeded() || !list.contains("tests"))
    throw InputError("ctest could not list the tests of {} ({}): {}", folder.string(), listed.failure,
                     one_line(listed.err, 300));
  std::vector<Case> cases;
  for (const auto& test : list["tests"]) {
    if (auto spec = case_of_test(test, fs::canonical(folder))) cases.push_back(std::move(*spec));
  }
  if (cases.empty())
    throw InputError("{} has no test{}", folder.string(), pattern.empty() ? "" : " that matches " + pattern);
  return cases;
}

}  // namespace crashrate
