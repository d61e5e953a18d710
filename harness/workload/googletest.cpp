#include <set>

#include "base/pattern.h"
#include "inspect/elf_file.h"
#include "os/files.h"
#include "os/variables.h"
#include "workload/command.h"

namespace crashrate {
namespace {

bool is_googletest_program(const fs::path& file) {
  static thread_local std::map<std::string, bool> known;
  if (!os::is_file(file) || !os::is_executable(file)) return false;
  const auto [entry, is_new] = known.try_emplace(os::identity_of(file));
  // It has the library's help in it, or needs the shared library.
  if (is_new)
    entry->second = has_constant(file, "gtest_list_tests") ||
                    std::ranges::any_of(read_linkage(file).needed, [](const std::string& name) {
                      return name.starts_with("libgtest") || name.starts_with("libgmock");
                    });
  return entry->second;
}

/// An item is a test. A filter never changes the order of those that it leaves, even if they are shuffled.
class GoogleTests final : public ReducibleList {
 public:
  explicit GoogleTests(const ReductionSite& site)
      : spec_(site.spec), folder_(site.folder), launch_(site.launch) {}

  Case case_for(const std::string& candidate) override {
    Case spec = spec_;
    if (candidate == original()) {
      spec.work.lists_tests = true;
      if (contains(shell_join(spec.work.command), "--gtest_brief") || !os::variable("GTEST_BRIEF").empty())
        spec.work.command.emplace_back("--gtest_brief=0");
      return spec;
    }
    spec.work.command = command_for(items_of(candidate));
    // One argument cannot hold thousands of names.
    if (constexpr std::size_t longest = 100'000; spec.work.command.back().size() > longest) {
      const auto file = folder_ / (fingerprint({candidate}) + ".flags");
      os::write_file(file, std::exchange(spec.work.command.back(), "--gtest_flagfile=" + file.string()));
    }
    spec.name = "candidate";
    spec.variant = counted(std::ssize(items_of(candidate)), "test");
    return spec;
  }

  void clear_away() override {
    for (const auto& file : os::glob(folder_, "*.flags")) os::remove_tree(file);
  }

  Strings starts(const std::vector<TrialRecord>& faults) override {
    static const Pattern shuffled("Randomizing tests' orders with a seed of ([0-9]+)");
    const TrialRecord& shortest = *std::ranges::min_element(
        faults, {}, [](const TrialRecord& one) { return one.ending.tests_begun.size(); });
    seed_ = shuffled.extract(joined(shortest.output));
    is_sharded_ = launch_().environment.contains("GTEST_TOTAL_SHARDS");
    std::set<std::string> met;
    Strings tests = shortest.ending.tests_begun;
    std::erase_if(tests, [&](const std::string& test) { return !met.insert(test).second; });
    return {text_of(tests)};
  }

  std::string why_no_start() const override {
    return "it does not show when a filter names the tests that had run";
  }
  bool is_harmless(const Ending& ending) const override {
    return kind_of(spec_.work).has_run_through(ending);
  }

  std::string describe(const std::string& candidate, Remains& answer) const override {
    ReducibleList::describe(candidate, answer);
    answer.command = command_for(answer.minimal);
    answer.script = "#!/bin/sh\n" + shell_join(answer.command) + "\n";
    return ".sh";
  }

  Case case_for_result(const Remains& answer) override {
    Case spec = case_for(text_of(answer.minimal));
    spec.name = one_line(join(answer.command, " "), 200);
    spec.variant = default_variant;
    return spec;
  }

 private:
  /// The filter comes last. Shards would be dealt anew among the tests that it leaves.
  [[nodiscard]] Strings command_for(const Strings& tests) const {
    static const Pattern replaced("^(--gtest_(filter|random_seed|brief)|GTEST_(TOTAL_SHARDS|SHARD_INDEX))=");
    Strings words = spec_.work.command;
    std::erase_if(words, [](const std::string& word) { return replaced.found_in(word); });
    if (is_sharded_)
      words.insert(words.begin(), {"env", "-u", "GTEST_TOTAL_SHARDS", "-u", "GTEST_SHARD_INDEX"});
    if (!seed_.empty() && !contains(words, "--gtest_shuffle")) words.emplace_back("--gtest_shuffle");
    if (!seed_.empty()) words.push_back("--gtest_random_seed=" + seed_);
    return concat({words, {"--gtest_filter=" + (tests.empty() ? "-*" : join(tests, ":"))}});
  }

  Case spec_;
  fs::path folder_;
  std::function<const Launch&()> launch_;
  std::string seed_;  ///< Empty unless the tests were shuffled.
  bool is_sharded_ = false;
};

class GoogleTestKind final : public CommandKind {
 public:
  /// A program that is yet to be built is known only by its flags.
  bool takes(const Workload& work) const override {
    // A few words may come first, as those of env or mpirun do.
    const auto start = std::span(work.command).first(std::min<std::size_t>(work.command.size(), 12));
    return std::ranges::any_of(start, [&](const std::string& word) {
      if (contains(word, "/")) return is_googletest_program(work.directory / word);
      if (&word != start.data()) return word.starts_with("--gtest_");
      return is_googletest_program(os::find_program(word, os::current_variables()).value_or(""));
    });
  }
  std::optional<Unit> unit() const override { return Unit::tests; }
  std::unique_ptr<Reducible> parts(const ReductionSite& site) const override {
    return std::make_unique<GoogleTests>(site);
  }

  /// A test failed.
  bool has_run_through(const Ending& ending) const override {
    return ending.outcome == Outcome::failed && ending.exit_code == 1;
  }
};

}  // namespace

std::unique_ptr<WorkloadKind> googletest_kind() {
  return std::make_unique<GoogleTestKind>();
}

}  // namespace crashrate
