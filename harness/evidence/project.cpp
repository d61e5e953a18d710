#include "evidence/project.h"

#include <boost/algorithm/string.hpp>

#include "environments/checkout.h"
#include "explain/frames.h"
#include "explain/owner.h"
#include "os/files.h"

namespace crashrate {

std::string project_at_fault(const Arm& arm, const Group& group) {
  const Software software = where_built(arm.spec).software;
  const Thread* culprit = culprit_of(group.ending);
  if (!software.build || culprit == nullptr) return "";
  auto frames = own_frames(culprit->frames);
  std::erase_if(frames, comes_with_python);
  if (frames.empty()) return "";
  const fs::path file = frames.front().path;
  const bool was_made = std::ranges::any_of(arm.details.built.made,
                                            [&](const fs::path& made) { return os::is_within(file, made); });
  if (!was_made && (!os::is_within(file, software.build->folder) || contains(file.string(), "-packages/")))
    return "";
  if (const auto package = package_of(file, arm.conditions)) return package->name;
  if (!contains(file.filename().string(), ".cpython-") && !contains(file.filename().string(), ".abi3") &&
      !os::is_file(file.parent_path() / "__init__.py"))
    return (software.checkout ? software.checkout->repository : software.build->folder).filename();
  fs::path module = file;
  while (os::is_file(module.parent_path() / "__init__.py")) module = module.parent_path();
  return split(module.filename().string(), ".").at(0);
}

std::string faulting_lines(const Arm& arm, const Group& group) {
  constexpr int around = 2;
  const Software software = where_built(arm.spec).software;
  if (!software.build) return "";
  auto place = location_within(software.build->folder, group.ending, arm.conditions);
  // After damage to the heap, the stack shows only where that was noticed.
  if (const Diagnosis* found = diagnosis_of(arm, group);
      found != nullptr && found->culprit &&
      os::is_within(found->culprit->source.file, software.build->folder))
    place = {fs::path(found->culprit->source.file).lexically_normal(), found->culprit->source.line};
  if (!place || contains(arm.details.sources, place->file, &Source::path)) return "";
  const std::string bytes = os::read_or_empty(place->file);
  const auto is_as_built = [&](const std::vector<UsedFile>& files) {
    return contains(files, sha256(bytes), &UsedFile::digest);
  };
  if (!software.checkout && !is_as_built(arm.details.built.inputs) &&
      !is_as_built(arm.details.built.unread_sources))
    return "";
  Strings lines;
  boost::split(lines, plain_text(bytes), boost::is_any_of("\n"));
  if (place->line < 1 || place->line > std::ssize(lines)) return "";
  std::string text = fmt::format(
      "{}:{}\n", fs::path(place->file).lexically_relative(software.build->folder).string(), place->line);
  for (int number = std::max(1, place->line - around);
       number <= std::min(place->line + around, static_cast<int>(lines.size())); ++number)
    text += fmt::format("{} {:>4} | {}\n", number == place->line ? ">" : " ", number,
                        lines[number - 1].substr(0, 160));
  return text;
}

}  // namespace crashrate
