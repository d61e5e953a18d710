#include "os/folder_watch.h"

#include <sys/inotify.h>

#include <cstring>
#include <deque>

namespace crashrate::os {
namespace {

constexpr std::uint32_t change_events = IN_CREATE | IN_MOVED_TO | IN_MODIFY;

}  // namespace

void FolderWatch::add(const Path& root) {
  if (!roots_.insert(root).second) return;
  if (const int made = events_.is_open() ? -1 : inotify_init1(IN_NONBLOCK | IN_CLOEXEC); made >= 0)
    events_ = Fd(made, "");
  walk(root);
}

void FolderWatch::walk(const Path& root) {
  // The limits keep a data set, or a whole home folder, from slowing the run or taking all of the user's
  // watches.
  int watches_left = 1000;
  int entries_left = 20'000;
  constexpr int most_entries_each = 2000;
  for (std::deque waiting{root}; !waiting.empty(); waiting.pop_front()) {
    const int id = --watches_left < 0
                       ? -1
                       : inotify_add_watch(events_.get(), waiting.front().c_str(), IN_CLOSE | change_events);
    is_partial_ |= id < 0 && (watches_left < 0 || (errno != ENOENT && errno != EACCES));
    if (id < 0 || !watched_.try_emplace(id, waiting.front()).second) continue;

    std::error_code ignored;
    int entries = 0;
    for (std::filesystem::directory_iterator entry(waiting.front(), ignored), end; entry != end;
         entry.increment(ignored)) {
      if (--entries_left < 0 || ++entries > most_entries_each) {
        is_partial_ = true;
        break;
      }
      // The use of a link is reported where it leads.
      if (entry->is_directory(ignored) ? !skips_(entry->path()) : entry->is_symlink(ignored))
        waiting.push_back(entry->path());
    }
  }
}

FolderWatch::Uses FolderWatch::take() {
  Uses uses;
  std::set<Path> new_folders;
  for (std::string_view bytes; !(bytes = read_available(events_)).empty();) {
    for (inotify_event event{}; !bytes.empty(); bytes.remove_prefix(sizeof event + event.len)) {
      std::memcpy(&event, bytes.data(), sizeof event);
      uses.is_partial |= (event.mask & IN_Q_OVERFLOW) != 0;
      if ((event.mask & IN_IGNORED) != 0) watched_.erase(event.wd);
      const auto place = watched_.find(event.wd);
      if (place == watched_.end()) continue;

      const Path file = event.len == 0 ? place->second : place->second / &bytes[sizeof event];
      const bool changed = (event.mask & change_events) != 0;
      if ((event.mask & IN_ISDIR) == 0) {
        uses.in_order.push_back({file, changed});
      } else if (changed && file.filename() == "__pycache__") {
        // Any other new folder is a trial's output.
        new_folders.insert(file);
      }
    }
  }
  for (const auto& folder : new_folders) walk(folder);
  uses.is_partial |= is_partial_;
  return uses;
}

}  // namespace crashrate::os
