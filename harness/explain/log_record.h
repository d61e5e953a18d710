#pragma once

#include "explain/ranks.h"
#include "model/snapshot.h"

// What the processes of a job printed, with no judgement. logs/ fills it in.
namespace crashrate {

/// Which process an event is of, as far as the log says.
struct Origin {
  std::optional<std::int64_t> rank;        ///< In the whole job.
  std::optional<std::int64_t> local_rank;  ///< On its node.
  std::optional<std::int64_t> task;        ///< Slurm's, which may be a rank or a launcher of several.
  std::optional<std::int64_t> pid;

  auto operator<=>(const Origin&) const = default;
};

enum class EventKind : std::uint8_t {
  exception,
  crash,          ///< A handler, a runtime or a debugger reports a signal, or a sanitizer an error.
  last_words,     ///< A line such as programs print before they abort.
  gpu_error,      ///< A sticky one.
  kernel_report,  ///< It may name the GPU kernel that faulted.
  collective,     ///< torch's watchdog says where a rank stands.
  exit,           ///< A launcher or a shell says that a process has ended, and perhaps how.
  clean_up,       ///< A launcher ends the process with this pid, or else all.
  cancel,         ///< The job is ended from outside.
  memory_kill,    ///< Some process was killed for lack of the host's memory.
  member,         ///< NCCL gives a process its place in a communicator.
};

/// Whether the job may have gone on after an event, by the way in which it was printed.
enum class Caught : std::uint8_t {
  no,
  unlikely,  ///< As for an exception that has come through the outermost frame.
  maybe,
  yes,
};

struct LogEvent {
  EventKind kind{};
  Origin origin;
  std::size_t file = 0;
  std::int64_t order = 0;     ///< Of its first line, among those of all files.
  std::int64_t progress = 0;  ///< How many lines of its file came before it that are no part of a report.
  std::string before;         ///< The last few lines before it, as they were printed.
  std::string text;           ///< Its own lines, without prefixes and without those of other processes.
  std::string message;        ///< The one that says most.
  Strings chain;              ///< Of an exception: its line, after those of the exceptions that led to it.
  Caught caught = Caught::no;
  ExitStatus status;  ///< For an exception with a signal, that of the child process that it tells of.
  std::optional<std::int64_t> child;  ///< The pid of that child.
  std::optional<std::uint64_t> address;
  std::optional<StickyError> gpu_error;
  std::vector<CodePlace>
      stack;               ///< Of a collective, innermost first. Other stacks are read from `text` as needed.
  bool is_mixed = false;   ///< Its lines cannot be told from another process's.
  bool is_quoted = false;  ///< A launcher prints it afterwards, so its place in the log means nothing.
  bool is_from_kernel = false;     ///< Linux printed it, perhaps of another program.
  bool is_for_memory = false;      ///< An exit that is put down to a lack of it.
  std::optional<RankState> state;  ///< Its `rank` counts within the group.
  std::int64_t group_size = 0;     ///< For a member.
};

struct LogFile {
  std::string name;
  std::optional<std::int64_t> named_rank;  ///< The one in its name.
  std::int64_t bytes = 0;
  std::int64_t progress = 0;      ///< As in LogEvent, at its end.
  std::int64_t kernel_lines = 0;  ///< Those of them that are dmesg's.
  std::string tail;
};

struct LogRecord {
  std::vector<LogFile> files;
  std::vector<LogEvent> events;  ///< File by file, in order.
  std::set<std::int64_t>
      launchers;  ///< Pids in a prefix that a launcher's lines have, and so its ranks' too.
  bool has_ranks = false;
  bool has_srun = false;    ///< It names tasks. Other programs number their lines in the same way.
  bool is_partial = false;  ///< There were too many events to keep.
  bool is_folded = false;   ///< Ray has left out lines that were like others.
  bool has_unread_traceback = false;
};

}  // namespace crashrate
