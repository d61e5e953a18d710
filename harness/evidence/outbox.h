#pragma once

#include <functional>

#include "evidence/gather.h"
#include "report/json.h"

// The one way out for what may leave the machine. Callers say what to write and where, and never hold the
// bytes: they are made here, from masked values. The build refuses any other write in this folder or in cli/.
// Each write throws InputError if it would replace a file of another kind.
namespace crashrate {

enum class ReportFormat : std::uint8_t { md, html, bundle };
constexpr auto names(ReportFormat /*tag*/) {
  return std::to_array<std::string_view>({"md", "html", "bundle"});
}

/// For one stored run.
class Outbox {
 public:
  using Path = std::filesystem::path;

  Outbox(const Store& store, Run run, MaskChoice choice = {});

  /// Chooses what the reports below are about, as `gather` does, and returns what they will say.
  const Evidence& choose_subject(std::optional<int> arm = {}, const FileChoice& files = {});
  [[nodiscard]] std::string report(ReportFormat format);
  void write_report(const Path& file, ReportFormat format);
  /// The reports of a triage, and its minimal script if it has one. An earlier triage's are replaced.
  void write_folder(const Path& folder);

  /// Whether the file is a triage's script, still as `write_folder` left it.
  [[nodiscard]] static bool is_earlier_script(const Store& store, const Path& file);

  void write_junit(const Path& file, bool no_skips);
  void add_summary(const Path& file, bool no_skips);
  [[nodiscard]] std::string github_annotations(bool no_skips, const Path& workspace);

  /// `fields` is given the run and a mask for whatever else it adds. Programs need paths, so both hide only
  /// secrets.
  void write_json(const Path& file, const std::function<Json(const Run&, Mask&)>& fields) const;

 private:
  const Run& masked_run();

  const Store& store_;
  Run run_;
  Mask mask_;
  std::optional<Run> masked_;
  std::optional<Evidence> evidence_;
};

/// For an answer that is about no run, or is made of masked values.
void write_json(const std::filesystem::path& file, Json fields);

/// `gather_history` has masked it.
void write_page(const std::filesystem::path& file, const History& history);
void add_summary(const std::filesystem::path& file, const History& history);

}  // namespace crashrate
