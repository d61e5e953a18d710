#include "workload/cpp_statements.h"

#include <boost/algorithm/string.hpp>
#include <nlohmann/json.hpp>
#include <set>

#include "base/pattern.h"
#include "compile/compile.h"
#include "compile/includes.h"
#include "explain/output.h"
#include "model/stored_fields.h"
#include "os/files.h"
#include "shipped/shipped.h"
#include "workload/kind.h"
#include "workload/script_parser.h"

namespace crashrate {
namespace {

/// The caller's Python if that has the parser, or else one in the cache.
Launch python_with_parser(const ReductionSite& site) {
  Case spec{.name = "the parser of C++", .work = {.directory = site.folder, .command = {"python3"}}};
  try {
    Environment callers = activate({});
    callers.variables.erase("PYTHONPATH");
    if (find_modules(callers, {"tree_sitter", "tree_sitter_cuda"}).size() < 2)
      spec.software.needs = {.pip = {"tree-sitter>=0.23,<0.26", "tree-sitter-cuda>=0.21,<0.22"}};
    return site.prepare(spec);
  } catch (const Error& error) {
    throw Inconclusive(
        "C++ is cut with the Python packages tree-sitter and tree-sitter-cuda, which could not be had: {}",
        error.what());
  }
}

/// The kind of each warning, but for those that any removal brings.
std::multiset<std::string> warnings_in(const std::string& messages) {
  static const Pattern kind(R"(warning(?:: .*\[-W| #)([a-z0-9+-]+))");
  static const Pattern harmless("^(unused|empty-body|misleading-indentation|177-|550-)");
  std::multiset<std::string> kinds;
  for (const auto& line : split(messages, "\n")) {
    if (const std::string found = kind.extract(line); !found.empty() && !harmless.found_in(found))
      kinds.insert(found);
  }
  return kinds;
}

/// UBSan goes on after a report, so there may be several.
std::set<std::string> sanitizer_errors_in(const Output& output) {
  std::set<std::string> errors;
  for (const auto& line : split(joined(output), "\n")) {
    if (const auto report = find_sanitizer_report({line})) errors.insert(report->error);
  }
  return errors;
}

/// A candidate is the text of the source.
class CppStatements final : public Reducible {
 public:
  explicit CppStatements(const ReductionSite& site)
      : site_(site),
        source_(fs::weakly_canonical(site.spec.work.source)),
        scratch_(site.folder / "scratch") {}
  CppStatements(const CppStatements&) = delete;
  CppStatements& operator=(const CppStatements&) = delete;
  ~CppStatements() override { os::remove_tree(scratch_); }

  std::vector<Pass> passes() const override {
    std::vector<Pass> all{{"variables", true, false}, {"constants", true, false}};
    for (int depth = 0; depth <= 4; ++depth) all.push_back({fmt::format("depth {}", depth)});
    all.insert(all.end(), {{"blocks", false, false},
                           {"calls", false, false},
                           {"parts", false, false},
                           {"includes"},
                           {"values", false, false}});
    return all;
  }

  Edited edit(const std::string& candidate, const Pass& pass,
              const std::vector<Stretch>& stretches) const override {
    Edited edited{units_of(candidate, pass.name)};
    if (stretches.empty()) return edited;
    auto ranges = nlohmann::json::array();
    for (const auto& [first, end] : stretches) ranges.push_back({first, end});
    ask("smaller", {{"text", candidate}, {"kind", pass.name}, {"crashing", crashing_}, {"ranges", ranges}})
        .get_to(edited.candidates);
    for (auto& smaller : edited.candidates) {
      if (smaller && !contains(*smaller, faulting_line_)) smaller.reset();
    }
    return edited;
  }

  int made_at_once() const override { return compiles_at_once(); }

  Case case_for(const std::string& candidate) override {
    if (candidate == original()) return site_.spec;
    Case spec = placed(candidate, scratch_ / fingerprint({candidate}));
    spec.variant = "candidate " + fingerprint({candidate}, 6);
    // Precompiling other headers would take longer than it saves.
    spec.work.draft = {scratch_, heavy_includes_in(candidate) == prelude_ ? prelude_ : ""};
    return spec;
  }

  Strings starts(const std::vector<TrialRecord>& faults) override {
    whole_ = plain_text(os::read_file(source_));
    crashing_ = lines_on_stack(faults.front().ending);
    if (!crashing_.empty()) faulting_line_ = crashing_.front();
    if (!std::ranges::all_of(
            faults, [&](const TrialRecord& one) { return is_same_fault([&] { return one.ending; }); }))
      faulting_line_.clear();
    always_faults_ = faults.back().request.number == std::ssize(faults);
    const std::string bare = ask("without_comments", {{"text", whole_}});
    prelude_ = heavy_includes_in(bare);
    return {bare, whole_};
  }

  std::string why_no_start() const override {
    return "a copy of it does not show the fault; it may depend on its own path";
  }

  /// A bug's id does not tell one line of a function from another.
  bool is_same_fault(const std::function<Ending()>& load) const override {
    return faulting_line_.empty() ||
           concat({lines_on_stack(load()), {""}}).front().starts_with(faulting_line_);
  }

  bool is_sound(const std::string& candidate) override {
    const auto& found = mistakes_in(candidate);
    if (found && found->empty()) return true;
    const auto& known = mistakes_in(whole_);
    is_unchecked_ = !known;
    return !known || (found && std::ranges::includes(*known, *found));
  }

  std::string describe(const std::string& candidate, Remains& answer) const override {
    answer.left = static_cast<std::int64_t>(units_of(candidate, "all"));
    answer.script = candidate;
    return source_.extension();
  }

  Case case_for_result(const Remains& answer) override {
    Case spec = placed(answer.script, site_.folder_of_result(answer));
    spec.name = answer.script_file.stem();
    spec.variant = default_variant;
    return spec;
  }

  void note_fresh_fault(const Ending& /*ending*/, Remains& answer) const override {
    answer.is_unchecked = is_unchecked_;
    const auto files =
        scan_includes({.source = site_.folder_of_result(answer) / source_.filename(), .place = source_})
            .files;
    for (const auto& header : std::span(files).subspan(1))
      answer.needs.push_back(header.lexically_relative(source_.parent_path()));
  }

 private:
  using Mistakes = std::optional<std::multiset<std::string>>;

  nlohmann::json ask(const std::string& function, const nlohmann::json& arguments) const {
    if (!*site_.parser)
      *site_.parser = std::make_shared<ScriptParser>(
          python_with_parser(site_), Strings{shipped_root() / "harness/python/reduce_cpp.py"});
    return (*site_.parser)->ask(function, arguments);
  }

  [[nodiscard]] std::size_t units_of(const std::string& candidate, const std::string& kind) const {
    return ask("count_units", {{"text", candidate}, {"kind", kind}, {"crashing", crashing_}});
  }

  /// Those of the source or of a candidate, innermost first, and without any comment.
  [[nodiscard]] Strings lines_on_stack(const Ending& ending) const {
    static const Pattern comment(R"(/[/*].*)");
    Strings lines;
    const Thread* culprit = ending.outcome == Outcome::crashed ? culprit_of(ending) : nullptr;
    for (const auto& frame : culprit == nullptr ? std::vector<Frame>{} : culprit->frames) {
      const auto& [file, number] = frame.source;
      if (fs::path(file).filename() != source_.filename()) continue;
      Strings all;
      boost::split(all, plain_text(os::read_or_empty(file)), boost::is_any_of("\n"));
      if (number < 1 || number > std::ssize(all)) continue;
      if (const std::string code(trim(comment.replace(all[number - 1], ""))); code.size() > 2)
        lines.push_back(code);
    }
    return lines;
  }

  /// The text is saved in `folder`, and finds its headers beside the original.
  [[nodiscard]] Case placed(const std::string& text, const fs::path& folder) const {
    Case spec = site_.spec;
    spec.work.source = folder / source_.filename();
    spec.work.place = source_;
    fs::create_directories(folder);
    if (os::try_read_file(spec.work.source) != text) os::write_file(spec.work.source, text);
    return spec;
  }

  /// The kinds of warning and of sanitizers' reports that it gets. Nothing if it does not build with those.
  const Mistakes& mistakes_in(const std::string& text) {
    const auto [known, is_new] = mistakes_.try_emplace(text);
    if (!is_new) return known->second;
    const fs::path folder = scratch_ / ("checked-" + fingerprint({text}));
    Case spec = placed(text, folder);
    spec.work.draft = {folder, "", true};
    // Leaks are no matter here, other libraries may be preloaded, and CUDA needs the gap in ASan's memory.
    spec.work.env["ASAN_OPTIONS"] =
        "detect_leaks=0:verify_asan_link_order=0:protect_shadow_gap=0:detect_stack_use_after_return=1";
    spec.options.provoke.clear();
    try {
      const TrialRecord trial = site_.probe(spec);
      auto& found = known->second.emplace();
      for (const auto& file : os::glob(folder, std::string("builds/*/*/*") + messages_extension))
        found.merge(warnings_in(os::read_file(file)));
      for (const auto& report : sanitizer_errors_in(trial.output)) found.insert(report);
      // ASan fills new memory, so this is what becomes of a crash that needs it to be zero.
      if (always_faults_ && !is_fault(trial.ending.outcome)) found.insert("no fault");
    } catch (const CompileError&) {
      known->second.reset();
    }
    return known->second;
  }

  ReductionSite site_;
  fs::path source_;
  fs::path scratch_;
  std::string whole_;
  std::string prelude_;
  Strings crashing_;
  std::string faulting_line_;  ///< Empty if it is not known, or varies.
  bool always_faults_ = false;
  std::map<std::string, Mistakes> mistakes_;
  bool is_unchecked_ = false;
};

}  // namespace

std::unique_ptr<Reducible> cpp_statements(const ReductionSite& site) {
  return std::make_unique<CppStatements>(site);
}

}  // namespace crashrate
