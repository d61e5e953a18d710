#include "fence/scratch_copy.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "os/files.h"

namespace crashrate {

using os::CallAnswer;

namespace {

bool can_be_copied(const FoundFile& file) {
  return file.is_copied || file.type == 0 || file.type == S_IFREG || file.type == S_IFDIR ||
         file.type == S_IFLNK;
}

}  // namespace

void ScratchCopy::show(const fs::path& file, const std::string& place) {
  fs::copy_file(file, make_way(view().find(place, false, 0)));
}

std::string ScratchCopy::place_for_socket(const FoundFile& file) {
  return is_writable(file.path) ? file.path : view().make_copy(file);
}

CallAnswer ScratchCopy::read(const FileCall& call) {
  const std::string& path = call.paths.front();
  if (call.is_by_descriptor ||
      (call.action != FileAction::open && !view().is_touched() && !view().holds(path)))
    return CallAnswer::proceed();
  const FoundFile file = view().find(path, call.follows_link, call.tid);
  if (file.error != 0 || file.type == 0) {
    // Only the kernel knows why, if a real file cannot be reached.
    const bool is_plain = file.side == FoundFile::Side::real;
    return is_plain ? CallAnswer::proceed() : CallAnswer::fail(file.error == 0 ? ENOENT : file.error);
  }
  if (call.action == FileAction::enter) return enter(file);
  // What is read from a named pipe is taken from its real reader.
  if (call.action == FileAction::open && file.type == S_IFIFO && !file.is_copied && !is_writable(file.path))
    return refuse(file.path);
  const std::string place = view().place_to_read(file, call.action == FileAction::open);
  const bool is_direct = (file.side == FoundFile::Side::real && place == file.path) ||
                         (file.side == FoundFile::Side::copy && place == view().place_of_copy(file.path));
  return is_direct ? CallAnswer::proceed() : carry_out(call, {place});
}

CallAnswer ScratchCopy::enter(const FoundFile& file) {
  if (file.side == FoundFile::Side::copy) {
    view().make_copy(file);
    return CallAnswer::proceed();
  }
  const bool is_unchanged = file.is_real && (file.type == S_IFDIR || !file.is_copied);
  return file.side == FoundFile::Side::real && is_unchanged ? CallAnswer::proceed() : refuse(file.path);
}

CallAnswer ScratchCopy::change(const FileCall& call, const std::vector<FoundFile>& files) {
  const FoundFile& first = files.front();
  const FoundFile& last = files.back();
  const bool has_no_name = os::is_within(first.path, "/proc");
  if (is_writable(last.path)) {
    const bool is_direct = first.side == FoundFile::Side::real && last.side == FoundFile::Side::real;
    return is_direct ? CallAnswer::proceed() : carry_out(call, {first.path, last.path});
  }
  if (call.action == FileAction::remove) return remove(call, first);
  if (call.action == FileAction::rename) return rename(call, first, last);
  if (!can_be_copied(first)) return refuse(first.path);
  if (call.action == FileAction::link)
    return carry_out(call, {has_no_name ? first.path : view().make_copy(first), view().make_copy(last)});
  return write(call, first);
}

CallAnswer ScratchCopy::write(const FileCall& call, const FoundFile& file) {
  const std::string place = view().make_copy(file, (call.open_flags & O_TRUNC) == 0);
  // Landlock does not guard modes and times, so the kernel is never left to find the file for those.
  const bool is_direct = file.side == FoundFile::Side::copy && call.action != FileAction::change;
  return is_direct ? CallAnswer::proceed() : carry_out(call, {place});
}

int ScratchCopy::obstacle_to_replacing(const FoundFile& file, bool as_folder) {
  if (file.type == 0) return 0;
  if ((file.type == S_IFDIR) != as_folder) return as_folder ? ENOTDIR : EISDIR;
  return as_folder && !view().entries_of(file).empty() ? ENOTEMPTY : 0;
}

std::string ScratchCopy::make_way(const FoundFile& file) {
  view().hide(file.path);
  return view().place_of_copy(file.path);
}

CallAnswer ScratchCopy::remove(const FileCall& call, const FoundFile& file) {
  if (const int error = obstacle_to_replacing(file, call.removes_folder)) return CallAnswer::fail(error);
  if (file.is_real) view().hide(file.path);
  return file.is_copied ? carry_out(call, {view().place_of_copy(file.path)}) : CallAnswer{0};
}

bool ScratchCopy::copy_whole(const FoundFile& file) {
  if (!can_be_copied(file)) return false;
  view().make_copy(file);
  return file.type != S_IFDIR || !file.is_real ||
         std::ranges::all_of(view().entries_of(file), [&](const auto& entry) {
           return copy_whole(view().find(file.path + "/" + entry.first, false, 0));
         });
}

CallAnswer ScratchCopy::rename(const FileCall& call, const FoundFile& from, const FoundFile& to) {
  if (from.path == to.path) return {0};
  if (os::is_within(from.path, to.path)) return CallAnswer::fail(ENOTEMPTY);
  if ((call.rename_flags & ~RENAME_NOREPLACE) != 0) return CallAnswer::fail(EINVAL);
  if (const int error = obstacle_to_replacing(to, from.type == S_IFDIR)) return CallAnswer::fail(error);
  if (!copy_whole(from)) return refuse(from.path, EXDEV);
  CallAnswer answer =
      carry_out(call, {view().place_of_copy(from.path), to.is_real ? make_way(to) : view().make_copy(to)});
  if (answer.result == 0 && from.is_real) view().hide(from.path);
  return answer;
}

}  // namespace crashrate
