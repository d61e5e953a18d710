#include "snapshot/nan_reader.h"

#include "model/serial.h"
#include "os/files.h"

namespace crashrate {
namespace {

constexpr auto nan_report_name = ".crashrate-nan-";

}  // namespace

Variables checking_nans_in(const fs::path& folder) {
  return {{"CRASHRATE_CHECK_NAN", folder / nan_report_name}};
}

std::vector<NanReport> read_nan_reports(const fs::path& folder) {
  auto files = os::glob(folder, std::string(nan_report_name) + "*");
  std::ranges::sort(files, {}, os::modified);
  std::vector<NanReport> reports;
  for (const auto& file : files) {
    try {
      reports.push_back(from_text<NanReport>(os::read_file(file)));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its process died as it wrote.
    }
  }
  return reports;
}

}  // namespace crashrate
