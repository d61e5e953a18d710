#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "os/files.h"
#include "os/variables.h"
#include "shipped/shipped.h"
#include "workload/command.h"

namespace crashrate {
namespace {

constexpr auto pytest_plugin = "crashrate_tests";

/// How many words of the command come before pytest's arguments; 0 if it does not run pytest.
std::size_t pytest_words(const Strings& command) {
  const auto word = std::ranges::find_if(command, [](const fs::path& one) {
    return contains(Strings{"pytest", "py.test", "pytest-3", "-mpytest"}, one.filename().string());
  });
  return word == command.end() ? 0 : word - command.begin() + 1;
}

/// What python/crashrate_tests.py noted in one process.
struct TestLog {
  Strings options;
  fs::path folder;  ///< Where it ran, from pytest's root.
  fs::path root;
  Variables variables;  ///< To set, so that they name no more tests.
  Strings files;
  Strings tests;
  bool ended = false;
};

TestLog read_test_log(const fs::path& file) {
  TestLog log;
  for (const auto& line : split(os::read_file(file), "\n")) {
    const auto note = nlohmann::json::parse(line, nullptr, false);
    if (note.contains("options"))
      log = {note["options"].get<Strings>(), note["folder"].get<std::string>(),
             note["root"].get<std::string>(), note["variables"].get<Variables>()};
    if (note.contains("file")) log.files.push_back(note["file"]);
    if (note.contains("test")) log.tests.push_back(note["test"]);
    log.ended |= note.contains("ended");
  }
  if (const auto plugin = std::ranges::find(log.options, pytest_plugin); plugin != log.options.end())
    log.options.erase(plugin - 1, plugin + 1);
  return log;
}

std::string file_of_test(const std::string& item) {
  return item.substr(0, item.find("::"));
}

/// An item is a test, or a file that is only collected.
class Tests final : public ReducibleList {
 public:
  explicit Tests(const ReductionSite& site) : spec_(site.spec), folder_(site.folder / "tests") {
    const Strings& command = spec_.work.command;
    pytest_ = {command.begin(), command.begin() + pytest_words(command)};
    fs::create_directories(folder_);
  }

  std::vector<Pass> passes() const override { return {{"items"}, {"collect", false}}; }

  Edited edit(const std::string& candidate, const Pass& pass,
              const std::vector<Stretch>& stretches) const override {
    Edited edited = ReducibleList::edit(candidate, pass, stretches);
    for (std::size_t index = 0; index < stretches.size(); ++index) {
      auto& smaller = edited.candidates[index];
      if (pass.name == "collect") smaller = only_collecting(items_of(candidate), stretches[index].first);
      // With no path, pytest would run everything.
      if (smaller == "") smaller.reset();
    }
    return edited;
  }

  Case case_for(const std::string& candidate) override {
    Case spec = spec_;
    const Strings plugin = concat({pytest_, {"-p", pytest_plugin}});
    spec.work.env.try_emplace("PYTHONPATH", os::variable("PYTHONPATH"));
    os::prepend(spec.work.env, "PYTHONPATH", shipped_root() / "harness/python");
    if (candidate == original()) {
      spec.work.command =
          concat({plugin, {spec_.work.command.begin() + pytest_.size(), spec_.work.command.end()}});
      spec.work.env["CRASHRATE_TEST_LOGS"] = folder_;
      spec.fence.writable.push_back(folder_);
      return spec;
    }
    // Thousands of ids would not fit a command line.
    const auto list = folder_ / (fingerprint({candidate}) + ".list");
    os::write_file(list, candidate);
    const Strings items = items_of(candidate);
    spec.work.env["CRASHRATE_TEST_LIST"] = list;
    spec.work.command = concat({plugin, start_.options, {file_of_test(items.front())}});
    spec.name = "candidate";
    spec.variant = counted(std::ssize(items), "item");
    return spec;
  }

  void clear_away() override {
    for (const auto& list : os::glob(folder_, "*.list")) os::remove_tree(list);
  }

  Strings starts(const std::vector<TrialRecord>& faults) override {
    Strings lists;
    for (const auto& trial : faults) {
      for (const TestLog& log : logs_of(trial)) {
        start_ = log;
        for (const auto& name : spec_.work.pinned) start_.variables[name] = spec_.work.env.at(name);
        lists.push_back(text_of(concat({log.files, log.tests})));
      }
    }
    std::ranges::stable_sort(lists, {}, &std::string::size);
    return lists;
  }

  std::string why_no_start() const override {
    return start_.files.empty() ? "it comes before pytest has collected any file, so no test is to blame"
                                : "it does not show when one process runs those tests in the same order, so "
                                  "it may need several at once";
  }

  std::string why_not_afresh() const override {
    return "a plugin or a conftest.py may change the order of the tests that the command names";
  }

  bool is_harmless(const Ending& ending) const override {
    return kind_of(spec_.work).has_run_through(ending);
  }

  std::string describe(const std::string& candidate, Remains& answer) const override {
    const Strings items = answer.minimal = items_of(candidate);
    answer.left = std::ranges::count_if(items, [](const std::string& item) { return contains(item, "::"); });
    std::set<std::string> with_tests;
    for (const auto& item : items) {
      if (contains(item, "::")) with_tests.insert(file_of_test(item));
    }
    answer.command = concat({pytest_, start_.options});
    for (const auto& [name, value] : start_.variables)
      answer.command.insert(answer.command.begin(), {"env", fmt::format("{}={}", name, value)});
    for (const auto& item : items) {
      if (with_tests.contains(item)) continue;
      answer.command.push_back(item);
      if (!contains(item, "::"))
        add_to(answer.command, "--deselect={}",
               (item.starts_with('/') ? fs::path(item).lexically_relative(start_.root) : start_.folder / item)
                   .lexically_normal()
                   .string());
    }
    answer.script = "#!/bin/sh\n" + shell_join(answer.command) + "\n";
    return ".sh";
  }

  Case case_for_result(const Remains& answer) override {
    Case spec = spec_;
    spec.work.command = answer.command;
    for (auto& word : spec.work.command | std::views::drop(pytest_words(answer.command)))
      word = escaped_for_trial(word);
    spec.name = join(answer.command, " ");
    return spec;
  }

 private:
  /// Empty unless the item is the one test of its file that is left.
  static std::string only_collecting(Strings items, std::size_t index) {
    const std::string file = file_of_test(items.at(index));
    if (file == items[index]) return "";
    items.erase(items.begin() + index);
    const auto is_there = [&](const std::string& item) { return file_of_test(item) == file; };
    return std::ranges::any_of(items, is_there) ? "" : text_of(concat({{file}, items}));
  }

  /// That of the process that crashed. If that was no pytest, those that did not reach their end, or else
  /// all.
  [[nodiscard]] std::vector<TestLog> logs_of(const TrialRecord& trial) const {
    const auto& processes = trial.ending.processes;
    const auto own =
        folder_ / fmt::format("{}-{}", trial.request.number, processes.empty() ? 0 : processes.front().pid);
    std::vector<TestLog> logs;
    for (const auto& file :
         os::is_file(own) ? std::vector{own} : os::glob(folder_, fmt::format("{}-*", trial.request.number))) {
      if (TestLog log = read_test_log(file); !log.files.empty()) logs.push_back(std::move(log));
    }
    if (!std::ranges::all_of(logs, &TestLog::ended)) std::erase_if(logs, std::mem_fn(&TestLog::ended));
    return logs;
  }

  Case spec_;
  fs::path folder_;
  Strings pytest_;  ///< The command, up to pytest's own arguments.
  TestLog start_;
};

class PytestKind final : public CommandKind {
 public:
  bool takes(const Workload& work) const override { return pytest_words(work.command) > 0; }
  std::optional<Unit> unit() const override { return Unit::tests; }
  std::unique_ptr<Reducible> parts(const ReductionSite& site) const override {
    return std::make_unique<Tests>(site);
  }

  /// A test failed, or none was chosen.
  bool has_run_through(const Ending& ending) const override {
    return ending.outcome == Outcome::failed && (ending.exit_code == 1 || ending.exit_code == 5);
  }

  Strings modules(const Workload& work) const override {
    Strings names = concat({CommandKind::modules(work), {"pytest"}});
    for (const auto& word : work.command) {
      if (word == "-n0") names.emplace_back("xdist");
      if (word.starts_with("--randomly")) names.emplace_back("randomly");
    }
    return names;
  }
};

}  // namespace

std::unique_ptr<WorkloadKind> pytest_kind() {
  return std::make_unique<PytestKind>();
}

}  // namespace crashrate
