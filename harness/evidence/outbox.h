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
  Outbox(const Store& store, Run run, const MaskChoice& choice = {});

  /// Chooses what the reports below are about, as `gather` does, and returns what they will say.
  const Evidence& choose_subject(std::optional<int> arm = {}, const FileChoice& files = {});
  [[nodiscard]] std::string report(ReportFormat format);
  void write_report(const fs::path& file, ReportFormat format);
  /// All three reports, and the search's script if it has one. Those of an earlier run are replaced.
  void write_folder(const fs::path& folder);

  void write_junit(const fs::path& file, bool no_skips);
  void add_summary(const fs::path& file, bool no_skips);
  [[nodiscard]] std::string github_annotations(bool no_skips, const fs::path& workspace);

  /// `fields` is given the run and a mask for whatever else it adds. Programs need paths, so both hide only
  /// secrets.
  void write_json(const fs::path& file, const std::function<Json(const Run&, Mask&)>& fields) const;

 private:
  const Run& masked_run();

  const Store& store_;
  Run run_;
  Mask mask_;
  std::optional<Run> masked_;
  std::optional<Evidence> evidence_;
};

/// Whether the file is still as a run of that command left it, so that another may replace it.
bool is_earlier_result(const fs::path& store_folder, std::string_view command, const fs::path& file);

/// For an answer that is about no run, or is made of masked values.
void write_json(const fs::path& file, Json fields);

/// `gather_history` has masked it.
void write_page(const fs::path& file, const History& history);
void add_summary(const fs::path& file, const History& history);

}  // namespace crashrate
