#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <map>

#include "model/notebook.h"
#include "os/files.h"
#include "os/variables.h"
#include "searches/reduce/material.h"
#include "searches/reduce/project_copy.h"
#include "searches/reduce/python_helper.h"

namespace crashrate {
namespace {

/// A candidate is Python. python/script_forms.py says how a notebook is written as that.
class Statements final : public Material {
 public:
  using Path = std::filesystem::path;

  Statements(const ReducePlan& plan, const Campaign& campaign)
      : plan_(plan),
        spec_(plan.cases.at(0)),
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
    const Path name = spec_.work.source.filename().replace_extension(extension_for(candidate));
    const Path folder = scratch_ / "candidates" / fingerprint({candidate});
    Case spec = placed(file_text(candidate), folder, name);
    project().add_stand_ins(folder);
    spec.variant = "candidate " + fingerprint({candidate}, 6);
    return spec;
  }

  void clear_away() override { os::remove_tree(scratch_ / "candidates"); }

  Words starts(const std::vector<TrialRecord>& faults) override {
    const ProjectCopy& project = project_.emplace(spec_, faults, campaign_.run().started, scratch_ / "large");
    // A whole path would lead back to the user's own files.
    Case spec = spec_;
    if (const Path home = spec.work.directory; home.has_relative_path())
      edit_texts(spec.work, [&](std::string& text) { boost::replace_all(text, home.string() + "/", "./"); });
    spec.work.preload = spec_.work.preload;
    Words forms{written_out(campaign_, spec)};
    if (is_notebook(spec_.work.source) && extension_of(plan_.output) == ".py")
      forms.insert(forms.begin(), ask_parser(campaign_, "without_cells", {{"text", forms.front()}}));
    Words texts;
    for (const auto& form : forms) {
      if (const auto whole = project.files().empty() ? std::nullopt : better_form(form))
        texts.push_back(*whole);
      texts.push_back(form);
    }
    return texts;
  }

  std::string why_no_start() const override {
    return "it does not show in a scratch folder with copies of the files that the script read; it may need "
           "a hidden file, a link, its own path, or a file outside its folder";
  }

  std::string why_not_afresh(const Reduction& /*answer*/) const override {
    return "it may list or check for files that it does not read, and so need your own folder";
  }

  std::optional<std::string> better_form(const std::string& candidate) const override {
    if (project().files().empty()) return std::nullopt;
    const Words folders =
        concat({{std::filesystem::canonical(spec_.work.source).parent_path()}, python_path()});
    return ask_parser(campaign_, "as_one_file",
                      {{"text", candidate}, {"folders", folders}, {"files", project().shareable_files()}})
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
    Case spec = placed(answer.script, result_folder(), answer.script_file.filename());
    spec.name = answer.script_file.stem();
    spec.variant = default_variant;
    return spec;
  }

  void note_fresh_fault(const Ending& ending, Reduction& answer) const override {
    for (const auto& file : ending.used.value_or(UsedFiles{}).read) {
      const Path name = Path(file.path).lexically_relative(result_folder());
      if (std::ranges::count(project().files(), (project().root() / name).string()) > 0 &&
          name.filename() != answer.script_file.filename())
        answer.needs.push_back(name);
    }
  }

 private:
  static std::string extension_for(const std::string& candidate) {
    return contains(candidate, "# %% crashrate: a cell") ? ".ipynb" : ".py";
  }
  [[nodiscard]] const ProjectCopy& project() const { return project_.value(); }
  [[nodiscard]] Path result_folder() const { return campaign_.files_folder() / "result"; }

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

  [[nodiscard]] Case placed(const std::string& text, const Path& folder, const Path& name) const {
    project().lay_out(folder);
    Case spec = case_for_written(
        spec_,
        project().place_of(std::filesystem::canonical(spec_.work.source).parent_path(), folder) / name);
    os::write_file(spec.work.source, text);
    if (!spec.file.empty()) spec.file = spec.work.source;
    if (!spec.work.directory.empty() || is_notebook(spec_.work.source))
      spec.work.directory = project().place_of(home_folder(spec_), folder);
    // A module that is imported from the user's folder finds their files beside it.
    Words search_path = python_path();
    for (auto& entry : search_path) {
      if (project().has_file_in(entry)) entry = project().place_of(entry, folder);
    }
    if (search_path != python_path()) spec.work.env["PYTHONPATH"] = join(search_path, ":");
    return spec;
  }

  [[nodiscard]] Words python_path() const {
    Words folders;
    for (const auto& entry : split(os::lookup(campaign_.launch_of(0).environment, "PYTHONPATH"), ":"))
      folders.push_back(std::filesystem::weakly_canonical(home_folder(spec_) / entry));
    return folders;
  }

  const ReducePlan& plan_;
  Case spec_;
  const Campaign& campaign_;
  Path scratch_;
  std::optional<ProjectCopy> project_;
  mutable std::map<std::string, nlohmann::json> units_;  ///< By candidate, how many each pass has.
};

}  // namespace

std::unique_ptr<Material> script_material(const ReducePlan& plan, const Campaign& campaign) {
  return std::make_unique<Statements>(plan, campaign);
}

}  // namespace crashrate
