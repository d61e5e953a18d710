#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <map>
#include <set>

#include "cases/settings.h"
#include "model/notebook.h"
#include "os/files.h"
#include "os/variables.h"
#include "prepare/launch.h"
#include "searches/reduce/python_helper.h"
#include "searches/reduce/reducible.h"

namespace crashrate {
namespace {

/// A candidate is Python. python/script_forms.py says how a notebook is written as that.
class Statements final : public Reducible {
 public:
  using Path = std::filesystem::path;

  Statements(const ReducePlan& plan, const Campaign& campaign)
      : plan_(plan),
        spec_(plan.cases.at(0)),
        source_(std::filesystem::weakly_canonical(spec_.work.source)),
        campaign_(campaign),
        scratch_(campaign.files_folder() / "scratch") {}
  Statements(const Statements&) = delete;
  Statements& operator=(const Statements&) = delete;
  ~Statements() override { os::remove_tree(scratch_); }

  std::vector<Pass> passes() const override {
    std::vector<Pass> all{{"comments", true, false}, {"unused", true, false}};
    for (int depth = 0; depth <= 4; ++depth) all.push_back({fmt::format("depth {}", depth)});
    all.insert(all.end(), {{"blocks", false, false}, {"parts", false, false}});
    return all;
  }

  Edited edit(const std::string& candidate, const Pass& pass,
              const std::vector<Stretch>& stretches) const override {
    if (stretches.empty()) return {units_of(candidate).at(pass.name)};
    auto ranges = nlohmann::json::array();
    for (const auto& [first, end] : stretches) ranges.push_back({first, end});
    return {units_of(candidate).at(pass.name),
            ask_parser(campaign_, "smaller", {{"text", candidate}, {"kind", pass.name}, {"ranges", ranges}})
                .get<decltype(Edited::candidates)>()};
  }

  Case case_for(const std::string& candidate) override {
    if (candidate == original()) return spec_;
    const Path name = source_.filename().replace_extension(extension_for(candidate));
    Case spec = placed(file_text(candidate), scratch_ / "candidates" / fingerprint({candidate}), name);
    spec.variant = "candidate " + fingerprint({candidate}, 6);
    return spec;
  }

  void clear_away() override { os::remove_tree(scratch_ / "candidates"); }

  Words starts(const std::vector<TrialRecord>& faults) override {
    for (const auto& trial : faults) {
      for (const auto& file : trial.ending.used.value_or(UsedFiles{}).read) {
        if (file.path == source_ || file.path == spec_.work.input || contains(file.path, "/site-packages/"))
          continue;
        files_.insert(file.path);
        // Not a module of secrets, which a report would leave out.
        if (!file.digest.empty()) shareable_.insert(file.path);
      }
    }
    // In a result that is to run elsewhere, a whole path would lead back here.
    Case spec = spec_;
    if (const Path home = spec.work.directory; home.has_relative_path())
      edit_texts(spec.work, [&](std::string& text) { boost::replace_all(text, home.string() + "/", "./"); });
    spec.work.preload = spec_.work.preload;
    Words forms{written_out(campaign_, spec)};
    if (is_notebook(spec_.work.source) && extension_of(plan_.output) == ".py")
      forms.insert(forms.begin(), ask_parser(campaign_, "without_cells", {{"text", forms.front()}}));
    Words texts;
    for (const auto& form : forms) {
      if (const auto whole = better_form(form)) texts.push_back(*whole);
      texts.push_back(form);
    }
    return texts;
  }

  std::string why_no_start() const override {
    return "it does not show when its arguments and variables are written into it; it may need one of them "
           "before Python starts";
  }

  std::string why_not_afresh(const Reduction& /*answer*/) const override {
    return "it may depend on the name of its file";
  }

  std::optional<std::string> better_form(const std::string& candidate) const override {
    if (shareable_.empty()) return std::nullopt;
    const Words folders = concat({{source_.parent_path()}, python_path()});
    return ask_parser(campaign_, "as_one_file",
                      {{"text", candidate}, {"folders", folders}, {"files", shareable_}})
        .get<std::optional<std::string>>();
  }

  std::string describe(const std::string& candidate, Reduction& answer) const override {
    answer.left = static_cast<std::int64_t>(units_of(candidate).at("all"));
    // A script that is saved elsewhere must still find the modules that could not be brought in.
    const Path folder = spec_.work.source.parent_path();
    const bool needs_path =
        !plan_.for_report && !os::is_same_file(plan_.output.parent_path(), folder) && better_form(candidate);
    answer.script = file_text(
        needs_path ? ask_parser(campaign_, "with_settings", {{"text", candidate}, {"path", Words{folder}}})
                         .get<std::string>()
                   : candidate);
    return extension_for(candidate);
  }

  Case case_for_result(const Reduction& answer) override {
    // It must not take the place of one of the user's modules.
    Path name = answer.script_file.filename();
    if (!is_source(name) || files_.contains(source_.parent_path() / name))
      name =
          source_.filename().replace_extension(answer.script_file.extension() == ".ipynb" ? ".ipynb" : ".py");
    Case spec = placed(answer.script, campaign_.files_folder() / "result", name);
    spec.name = answer.script_file.stem();
    spec.variant = default_variant;
    return spec;
  }

  void note_fresh_fault(const Ending& ending, Reduction& answer) const override {
    for (const auto& file : ending.used.value_or(UsedFiles{}).read) {
      if (files_.contains(file.path))
        answer.needs.push_back(Path(file.path).lexically_relative(home_folder(spec_)));
    }
  }

 private:
  static std::string extension_for(const std::string& candidate) {
    return contains(candidate, "# %% crashrate: a cell") ? ".ipynb" : ".py";
  }

  const nlohmann::json& units_of(const std::string& candidate) const {
    auto& units = units_[candidate];
    if (units.is_null()) units = ask_parser(campaign_, "count_units", {{"text", candidate}});
    return units;
  }

  [[nodiscard]] std::string file_text(const std::string& candidate) const {
    return extension_for(candidate) == ".py"
               ? candidate
               : notebook_of(ask_parser(campaign_, "to_cells", {{"text", candidate}}).get<Words>());
  }

  /// The text is saved in `folder`, and runs as if it had that name beside the original.
  [[nodiscard]] Case placed(const std::string& text, const Path& folder, const Path& name) const {
    os::remove_tree(folder);
    std::filesystem::create_directories(folder);
    os::write_file(folder / name, text);
    Case spec = case_for_written(spec_, folder / name);
    spec.work.place = source_.parent_path() / name;
    if (is_notebook(source_)) spec.work.directory = home_folder(spec_);
    if (runs_in_its_place(spec)) return spec;
    for (const auto& neighbour : os::glob(source_.parent_path(), "{*,.[!.]*}")) {
      if (neighbour.filename() != name && !os::is_within(spec.work.source, neighbour))
        create_symlink(neighbour, folder / neighbour.filename());
    }
    return spec;
  }

  [[nodiscard]] Words python_path() const {
    Words folders;
    for (const auto& entry : split(os::lookup(first_launch(campaign_).environment, "PYTHONPATH"), ":"))
      folders.push_back(std::filesystem::weakly_canonical(home_folder(spec_) / entry));
    return folders;
  }

  const ReducePlan& plan_;
  Case spec_;
  Path source_;
  const Campaign& campaign_;
  Path scratch_;
  std::set<std::string> files_;  ///< Those of the user's that the original read.
  std::set<std::string> shareable_;
  mutable std::map<std::string, nlohmann::json> units_;  ///< By candidate, how many each pass has.
};

}  // namespace

std::unique_ptr<Reducible> reducible_script(const ReducePlan& plan, const Campaign& campaign) {
  return std::make_unique<Statements>(plan, campaign);
}

}  // namespace crashrate
