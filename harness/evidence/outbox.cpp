#include "evidence/outbox.h"

#include "evidence/bundle.h"
#include "evidence/issue.h"
#include "evidence/output_kind.h"
#include "os/files.h"
#include "report/ci.h"

namespace crashrate {
namespace {

void put(const fs::path& file, OutputKind kind, std::string_view bytes) {
  require_replaceable(file, kind);
  if (kind == OutputKind::summary) {
    os::append_file(file, bytes);
  } else {
    os::replace_file(file, bytes);
  }
}

void put_summary(const fs::path& file, const Document& summary) {
  // GitHub drops a step's summary of over 1 MiB.
  put(file, OutputKind::summary, to_markdown(summary, 900'000, 2));
}

void mask_strings(Json& node, Mask& mask) {
  if (node.is_string()) node = mask.code(node.get<std::string>());
  if (!node.is_structured()) return;
  for (Json& child : node) mask_strings(child, mask);
}

}  // namespace

Outbox::Outbox(const Store& store, Run run, const MaskChoice& choice)
    : store_(store), run_(std::move(run)), mask_(mask_for(store, run_, choice)) {}

const Run& Outbox::masked_run() {
  if (!masked_) masked_ = masked(run_, mask_);
  return *masked_;
}

const Evidence& Outbox::choose_subject(std::optional<int> arm, const FileChoice& files) {
  return evidence_.emplace(gather(store_, run_, arm, mask_, files));
}

std::string Outbox::report(ReportFormat format) {
  Evidence& evidence = evidence_.value();
  if (format == ReportFormat::bundle) return make_bundle(evidence, store_, mask_);
  return format == ReportFormat::html ? html_report(evidence) : markdown_report(evidence);
}

void Outbox::write_report(const fs::path& file, ReportFormat format) {
  put(file, OutputKind::report, report(format));
}

void Outbox::write_folder(const fs::path& folder) {
  write_report(folder / "bundle.zip", ReportFormat::bundle);
  write_report(folder / "issue.html", ReportFormat::html);
  write_report(folder / "issue.md", ReportFormat::md);
  const Source result = load_search(run_)->result_file();
  // The script of an earlier run would pass for this one's.
  for (const auto& script : os::glob(folder, "minimal.{py,ipynb,sh}")) {
    if (script != result.path) fs::remove(script);
  }
  if (!result.path.empty()) os::replace_file(result.path, mask_.code(result.text));
}

bool is_earlier_result(const fs::path& store_folder, std::string_view command, const fs::path& file) {
  if (!os::is_folder(store_folder)) return false;
  const Store store = Store::open_or_create(store_folder);
  const auto text = os::try_read_file(file);
  return std::ranges::any_of(store.runs(), [&](const RunEntry& entry) {
    if (entry.kind != command) return false;
    const Run run = store.load_run(entry.key);
    const auto search = load_search(run);
    return std::ranges::any_of(
        std::array{search->result_file(), search->second_file()}, [&](const Source& result) {
          return os::is_same_file(result.path, file) &&
                 (text == std::string(result.text) || text == mask_for(store, run).code(result.text));
        });
  });
}

void Outbox::write_junit(const fs::path& file, bool no_skips) {
  std::map<int, TrialRecord> examples;
  for (int index = 0; const auto& arm : run_.arms) {
    if (const Group* group = surprising_group(arm))
      examples[index] =
          mask_.all(store_.load_trial(store_.key_of(run_.id).value(), index, group->first_trial).value());
    ++index;
  }
  put(file, OutputKind::junit, junit_xml(masked_run(), no_skips, examples));
}

void Outbox::add_summary(const fs::path& file, bool no_skips) {
  put_summary(file, ci_summary(masked_run(), no_skips));
}

std::string Outbox::github_annotations(bool no_skips, const fs::path& workspace) {
  return annotations(masked_run(), no_skips, mask_.text(workspace));
}

void Outbox::write_json(const fs::path& file, const std::function<Json(const Run&, Mask&)>& fields) const {
  Mask mask = mask_.for_secrets_only();
  put(file, OutputKind::json, json_document(fields(masked(run_, mask), mask)));
}

void write_json(const fs::path& file, Json fields) {
  Mask mask = Mask(own_identity()).for_secrets_only();
  mask_strings(fields, mask);
  put(file, OutputKind::json, json_document(fields));
}

void write_page(const fs::path& file, const History& history) {
  put(file, OutputKind::report, to_html("Fault rates over time", history_document(history, Detail::full)));
}

void add_summary(const fs::path& file, const History& history) {
  put_summary(file, ci_summary(history));
}

}  // namespace crashrate
