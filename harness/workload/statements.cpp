#include <boost/algorithm/string/replace.hpp>
#include <set>

#include "model/notebook.h"
#include "model/stored_fields.h"
#include "os/files.h"
#include "os/variables.h"
#include "workload/python.h"

namespace crashrate {
namespace {

/// A candidate is Python. python/script_forms.py says how a notebook is written as that.
class Statements final : public Reducible {
 public:
  explicit Statements(const ReductionSite& site)
      : site_(site), source_(fs::weakly_canonical(spec_.work.source)), scratch_(site.folder / "scratch") {}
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
            ask_parser(site_, "smaller", {{"text", candidate}, {"kind", pass.name}, {"ranges", ranges}})
                .get<decltype(Edited::candidates)>()};
  }

  Case case_for(const std::string& candidate) override {
    if (candidate == original()) return spec_;
    const fs::path name = source_.filename().replace_extension(extension_for(candidate));
    Case spec = placed(file_text(candidate), scratch_ / "candidates" / fingerprint({candidate}), name);
    spec.variant = "candidate " + fingerprint({candidate}, 6);
    return spec;
  }

  void clear_away() override { os::remove_tree(scratch_ / "candidates"); }

  Strings starts(const std::vector<TrialRecord>& faults) override {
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
    if (const fs::path home = spec.work.directory; home.has_relative_path())
      edit_texts(spec.work, [&](std::string& text) {
        text = boost::replace_all_copy(with_case_folder(text, spec), home.string() + "/", "./");
      });
    spec.work.preload = spec_.work.preload;
    Strings forms{written_out(site_, spec)};
    if (is_notebook(spec_.work.source) && extension_of(site_.output) == ".py")
      forms.insert(forms.begin(), ask_parser(site_, "without_cells", {{"text", forms.front()}}));
    Strings texts;
    for (const auto& form : forms) {
      if (const auto whole = as_one_file(form)) texts.push_back(*whole);
      texts.push_back(form);
    }
    return texts;
  }

  std::string why_no_start() const override {
    return "it does not show when its arguments and variables are written into it; it may need one of them "
           "before Python starts";
  }

  std::string why_not_afresh() const override { return "it may depend on the name of its file"; }

  Strings better_forms(const std::string& candidate) override {
    const auto whole = as_one_file(candidate);
    return concat({whole ? Strings{*whole} : Strings{}, with_values(candidate)});
  }

  std::string describe(const std::string& candidate, Remains& answer) const override {
    answer.left = static_cast<std::int64_t>(units_of(candidate).at("all"));
    // A script that is saved elsewhere must still find the modules that could not be brought in.
    const fs::path folder = spec_.work.source.parent_path();
    const bool needs_path =
        !site_.for_report && !os::is_same_file(site_.output.parent_path(), folder) && as_one_file(candidate);
    answer.script = file_text(
        needs_path ? ask_parser(site_, "with_settings", {{"text", candidate}, {"path", Strings{folder}}})
                         .get<std::string>()
                   : candidate);
    return extension_for(candidate);
  }

  Case case_for_result(const Remains& answer) override {
    // It must not take the place of one of the user's modules.
    fs::path name = answer.script_file.filename();
    if (!is_source(name) || files_.contains(source_.parent_path() / name))
      name =
          source_.filename().replace_extension(answer.script_file.extension() == ".ipynb" ? ".ipynb" : ".py");
    Case spec = placed(answer.script, site_.folder_of_result(answer), name);
    spec.name = answer.script_file.stem();
    spec.variant = default_variant;
    return spec;
  }

  void note_fresh_fault(const Ending& ending, Remains& answer) const override {
    for (const auto& file : ending.used.value_or(UsedFiles{}).read) {
      if (files_.contains(file.path))
        answer.needs.push_back(fs::path(file.path).lexically_relative(home_folder(spec_)));
    }
  }

 private:
  /// With the user's own modules written into it. A project that is built is what is being tested, so its
  /// packages stay where they are.
  [[nodiscard]] std::optional<std::string> as_one_file(const std::string& candidate) const {
    std::set<std::string> modules = shareable_;
    std::erase_if(modules, [&](const fs::path& file) {
      return spec_.software.build && file.parent_path() != source_.parent_path();
    });
    if (modules.empty()) return std::nullopt;
    const Strings folders = concat({{source_.parent_path()}, python_path()});
    return ask_parser(site_, "as_one_file", {{"text", candidate}, {"folders", folders}, {"files", modules}})
        .get<std::optional<std::string>>();
  }

  /// Forms that each have, in place of a variable, the values that it had from the arguments and the data
  /// files.
  Strings with_values(const std::string& candidate) {
    Strings data;
    std::ranges::copy_if(shareable_, std::back_inserter(data), [](const std::string& file) {
      return extension_of(file) != ".py" && !os::starts_with_bytes(file, "\177ELF");
    });
    if (extension_for(candidate) != ".py" || (data.empty() && !contains(candidate, "sys.argv"))) return {};
    const fs::path folder = scratch_ / "values";
    const fs::path file = folder / "seen";
    os::remove_tree(folder);
    fs::create_directories(folder);
    os::write_file(file, "");
    Case spec = placed(ask_parser(site_, "with_probes", {{"text", candidate}, {"file", file}}),
                       scratch_ / "probe", source_.filename().replace_extension(".py"));
    spec.fence.writable.push_back(folder);
    site_.probe(spec);
    return ask_parser(site_, "with_values", {{"text", candidate}, {"file", file}, {"files", data}})
        .get<Strings>();
  }

  static std::string extension_for(const std::string& candidate) {
    return contains(candidate, "# %% crashrate: a cell") ? ".ipynb" : ".py";
  }

  const nlohmann::json& units_of(const std::string& candidate) const {
    auto& units = units_[candidate];
    if (units.is_null()) units = ask_parser(site_, "count_units", {{"text", candidate}});
    return units;
  }

  [[nodiscard]] std::string file_text(const std::string& candidate) const {
    if (extension_for(candidate) == ".py") return candidate;
    const auto cells = ask_parser(site_, "to_cells", {{"text", candidate}});
    return notebook_of(cells.at(0).get<Strings>(), cells.at(1).get<std::set<std::size_t>>());
  }

  /// The text is saved in `folder`, and runs as if it had that name beside the original.
  [[nodiscard]] Case placed(const std::string& text, const fs::path& folder, const fs::path& name) const {
    os::remove_tree(folder);
    fs::create_directories(folder);
    os::write_file(folder / name, text);
    Case spec = case_for_written(site_, spec_, folder / name);
    spec.work.place = source_.parent_path() / name;
    if (is_notebook(source_)) spec.work.directory = home_folder(spec_);
    if (runs_in_its_place(spec)) return spec;
    for (const auto& neighbour : os::glob(source_.parent_path(), "{*,.[!.]*}")) {
      if (neighbour.filename() != name && !os::is_within(spec.work.source, neighbour))
        create_symlink(neighbour, folder / neighbour.filename());
    }
    return spec;
  }

  [[nodiscard]] Strings python_path() const {
    Strings folders;
    for (const auto& entry : split(os::lookup(site_.launch().environment, "PYTHONPATH"), ":"))
      folders.push_back(fs::weakly_canonical(home_folder(spec_) / entry));
    return folders;
  }

  ReductionSite site_;
  const Case& spec_ = site_.spec;
  fs::path source_;
  fs::path scratch_;
  std::set<std::string> files_;  ///< Those of the user's that the original read.
  std::set<std::string> shareable_;
  mutable std::map<std::string, nlohmann::json> units_;  ///< By candidate, how many each pass has.
};

}  // namespace

std::unique_ptr<Reducible> PythonKind::parts(const ReductionSite& site) const {
  return std::make_unique<Statements>(site);
}

}  // namespace crashrate
