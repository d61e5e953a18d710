#include "evidence/outbox.h"

#include "evidence/bundle.h"
#include "evidence/issue.h"
#include "evidence/output_kind.h"
#include "os/files.h"
#include "report/ci.h"

namespace crashrate {
namespace {

void put(const std::filesystem::path& file, OutputKind kind, std::string_view bytes) {
  require_replaceable(file, kind);
  if (kind == OutputKind::summary) {
    os::append_file(file, bytes);
  } else {
    os::replace_file(file, bytes);
  }
}

void put_summary(const std::filesystem::path& file, const Document& summary) {
  // GitHub drops a step's summary of over 1 MiB.
  put(file, OutputKind::summary, to_markdown(summary, 900'000, 2));
}

void mask_strings(Json& node, Mask& mask) {
  if (node.is_string()) node = mask.code(node.get<std::string>());
  if (!node.is_structured()) return;
  for (Json& child : node) mask_strings(child, mask);
}

}  // namespace

Outbox::Outbox(const Store& store, Run run, MaskChoice choice)
    : store_(store), run_(std::move(run)), mask_(mask_for(store, run_, std::move(choice))) {}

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

void Outbox::write_report(const Path& file, ReportFormat format) {
  put(file, OutputKind::report, report(format));
}

void Outbox::write_folder(const Path& folder) {
  write_report(folder / "bundle.zip", ReportFormat::bundle);
  write_report(folder / "issue.html", ReportFormat::html);
  write_report(folder / "issue.md", ReportFormat::md);
  const TriageAnswer answer = AnySearch(run_).as<Triage>()->answer;
  // The script of an earlier triage would pass for this one's.
  for (const auto& script : os::glob(folder, "minimal.{py,ipynb,sh}")) {
    if (script != answer.script_file) std::filesystem::remove(script);
  }
  if (!answer.script_file.empty()) os::replace_file(answer.script_file, mask_.code(answer.script));
}

bool Outbox::is_earlier_script(const Store& store, const Path& file) {
  return std::ranges::any_of(store.runs(), [&](const RunEntry& entry) {
    if (entry.kind != Triage::command) return false;
    const Run run = store.load_run(entry.key);
    const TriageAnswer answer = AnySearch(run).as<Triage>()->answer;
    if (!os::is_same_file(answer.script_file, file)) return false;
    Outbox outbox(store, run);
    return os::try_read_file(file) == outbox.mask_.code(answer.script);
  });
}

void Outbox::write_junit(const Path& file, bool no_skips) {
  std::map<int, TrialRecord> examples;
  for (int index = 0; const auto& arm : run_.arms) {
    if (const Group* group = surprising_group(arm))
      examples[index] =
          mask_.all(store_.load_trial(store_.key_of(run_.id).value(), index, group->first_trial).value());
    ++index;
  }
  put(file, OutputKind::junit, junit_xml(masked_run(), no_skips, examples));
}

void Outbox::add_summary(const Path& file, bool no_skips) {
  put_summary(file, ci_summary(masked_run(), no_skips));
}

std::string Outbox::github_annotations(bool no_skips, const Path& workspace) {
  return annotations(masked_run(), no_skips, mask_.text(workspace));
}

void Outbox::write_json(const Path& file, const std::function<Json(const Run&, Mask&)>& fields) const {
  Mask mask = mask_.for_secrets_only();
  put(file, OutputKind::json, json_document(fields(masked(run_, mask), mask)));
}

void write_json(const std::filesystem::path& file, Json fields) {
  Mask mask = Mask(own_identity()).for_secrets_only();
  mask_strings(fields, mask);
  put(file, OutputKind::json, json_document(fields));
}

void write_page(const std::filesystem::path& file, const History& history) {
  put(file, OutputKind::report, to_html("Fault rates over time", history_document(history, Detail::full)));
}

void add_summary(const std::filesystem::path& file, const History& history) {
  put_summary(file, ci_summary(history));
}

}  // namespace crashrate
