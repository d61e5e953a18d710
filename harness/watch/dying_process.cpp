#include "watch/dying_process.h"

#include "base/signals.h"
#include "snapshot/job_parts.h"
#include "snapshot/live_job.h"
#include "snapshot/paused_image.h"
#include "snapshot/process_reader.h"

namespace crashrate {
namespace {

Crash crash_in(const PausedImage& image, const Notice& notice, Symbols& symbols) {
  const auto info = value_in<siginfo_t>(image.read(notice.info, sizeof(siginfo_t)));
  const auto context = value_in<ucontext_t>(image.read(notice.context, sizeof(ucontext_t))).uc_mcontext;
  const auto [now_exiting, address, sender] = os::ptrace::delivery_of(info);
  Fault fault{notice.tid, notice.signal,        os::Registers::from(context),
              address,    sender == notice.pid, sender != 0};
  // A signal that a handler raises may wait until that returns, and then arrives at the instruction that
  // faulted.
  if (const auto trap = os::trap_in(context, fault.signal); fault.self_sent && trap && !trap->was_raised)
    fault = {notice.tid, trap->signal, fault.registers, trap->address};

  ProcessReader reader(image, symbols);
  for (const auto& thread : image.threads()) reader.add_thread(thread.id);
  reader.find_cause_afterwards(fault);
  return std::move(reader).finish();
}

}  // namespace

std::optional<Crash> read_dying_process(const Notice& notice, Symbols& symbols, Snapshot& job) {
  if (!is_crash_signal(notice.signal)) return std::nullopt;
  PausedImage image(notice.pid);
  Crash crash{.signal = notice.signal, .process = image.outline()};
  add_libraries(os::proc::mapped_code(notice.pid), job);
  os::while_paused(notice.pid, [&](std::vector<os::PausedThread> threads) {
    if (threads.empty())
      job.notes.insert(fmt::format("A process was not read whole: {}.", why_unreadable(notice.pid)));
    image.copy(std::move(threads));
    if (image.read_word(notice.info)) crash = crash_in(image, notice, symbols);
  });
  crash.exit.signal = notice.signal;
  return crash;
}

}  // namespace crashrate
