#include "supervise/tracer.h"

#include <csignal>

#include "base/signals.h"
#include "inspect/tracers.h"
#include "os/files.h"
#include "snapshot/job_parts.h"
#include "snapshot/launch_reader.h"
#include "snapshot/rank_reader.h"

namespace crashrate {

using Kind = os::Stop::Kind;

Tracer::Tracer(pid_t root, StackTools& tools, std::function<void()> take_signals)
    : root_(root), tools_(tools), take_signals_(std::move(take_signals)) {
  threads_[root] = root;
  processes_[root];
}

pid_t Tracer::process_of(pid_t tid) {
  pid_t& pid = threads_[tid];
  if (pid == 0) pid = os::proc::status(tid).process;
  return pid;
}

ProcessReader& Tracer::reader_of(pid_t tid) {
  Tracee& process = processes_[process_of(tid)];
  if (!process.reader) {
    process.image = std::make_unique<LiveImage>(process_of(tid), tid);
    process.reader = std::make_unique<ProcessReader>(*process.image, tools_.symbols);
  }
  process.image->read_through(tid);
  return *process.reader;
}

void Tracer::resume(pid_t tid, int signal) {
  const auto process = any_may_call_ptrace_ ? processes_.find(process_of(tid)) : processes_.end();
  os::ptrace::resume(tid, signal, process != processes_.end() && process->second.may_call_ptrace);
}

/// A thread can have only one tracer, so one that the trial wants to trace itself is given up.
void Tracer::let_go(pid_t tid, int signal) {
  job_.notes.insert(
      fmt::format("{} uses ptrace itself, so it and its children ran untraced: their crashes have no stack, "
                  "and count only through an exit status or a sanitizer's report.",
                  os::proc::name(tid)));
  job_.any_may_report = true;
  job_.root_may_report |= tid == root_;
  threads_.erase(tid);
  processes_.erase(tid);
  os::ptrace::detach(tid, signal);
}

void Tracer::on_system_call(pid_t tid) {
  const auto wanted = os::ptrace::wanted_for_tracing(tid);
  if (wanted == tid) {
    let_go(tid);
  } else if (wanted && threads_.contains(*wanted)) {
    attachers_[*wanted] = tid;
    os::ptrace::interrupt(*wanted);
  } else {
    resume(tid);
  }
}

void Tracer::handle(const os::ChildEvent& event) {
  std::erase_if(creators_, [&](const auto& held) { return held.second == event.pid; });
  const auto attacher = attachers_.extract(event.pid);
  if (event.stop && attacher) {
    let_go(event.pid, event.stop->kind == Kind::signal ? event.stop->signal : 0);
  } else if (event.stop) {
    on_stop(event.pid, *event.stop);
  } else {
    on_death(event.pid, event.exit);
  }
  if (const auto held = creators_.extract(event.pid)) resume(held.mapped());
  if (attacher) resume(attacher.mapped());
}

/// Untraced, a new thread can run before its creator returns. If the creator were resumed first, a program
/// that exits at once would often end before the thread had run at all, and a race between them would vanish.
void Tracer::on_new_thread(pid_t creator) {
  const auto made = os::ptrace::other_id(creator);
  if (made && !threads_.contains(*made) && os::proc::status(*made).process != 0) {
    creators_[*made] = creator;
  } else {
    resume(creator);
  }
}

void Tracer::on_stop(pid_t tid, const os::Stop& stop) {
  if (threads_.try_emplace(tid).second && process_of(tid) == tid) {
    const pid_t parent = os::proc::status(tid).parent;
    processes_[tid] = {.birth = ++clock_,
                       .parent = parent,
                       .threads_at_fork = os::proc::status(parent).threads,
                       .may_call_ptrace = any_may_call_ptrace_};
    most_processes_ = std::max(most_processes_, processes_.size());
  }
  if (const auto awaited = awaited_.extract(tid)) {
    reader_of(tid).add_thread(tid, awaited.mapped().was_running, awaited.mapped().call);
    if (judging_ && process_of(tid) == tid) reader_of(tid).add_ties();
  }

  switch (stop.kind) {
    case Kind::signal:
      on_signal(tid, stop.signal);
      break;
    case Kind::new_thread:
      on_new_thread(tid);
      break;
    case Kind::exec:
      on_exec(tid);
      break;
    case Kind::exiting:
      on_exit_stop(tid);
      break;
    case Kind::system_call:
      on_system_call(tid);
      break;
    case Kind::job_control:
      os::ptrace::leave_stopped(tid);
      break;
    case Kind::other:
      resume(tid);
      break;
  }
}

void Tracer::notice_stop(pid_t tid, int signal) {
  // Every event stop says SIGTRAP too. A thread that is not known is of an earlier trial.
  if (judging_ && is_crash_signal(signal) && signal != SIGTRAP && threads_.contains(tid))
    unreported_[tid] = signal;
}

void Tracer::on_signal(pid_t tid, int signal) {
  if (!judging_ || !is_crash_signal(signal)) {
    resume(tid, signal);
    return;
  }
  const auto delivery = os::ptrace::delivery(tid);
  if (!delivery || delivery->now_exiting) {
    unreported_[tid] = signal;
    if (delivery) on_exit_stop(tid);
    return;
  }
  // The thread is now fully stopped, so its SIGCHLD is sent. Left unread, it would look like a new fault.
  take_signals_();
  unreported_.erase(tid);
  if (const auto status = os::proc::status(tid); !status.ignores(signal))
    note_fault({tid, signal, os::ptrace::registers(tid), delivery->address,
                delivery->sender == process_of(tid), delivery->sender != 0},
               status.catches(signal));
  resume(tid, signal);
}

void Tracer::note_fault(const Fault& fault, bool reaches_handler) {
  constexpr std::size_t most_caught = 64;
  Tracee& process = processes_[process_of(fault.tid)];
  process.is_meant_to_die = process.is_meant_to_die || is_death_test(fault.tid);
  if (process.fatal || process.is_meant_to_die) return;
  process.fault_order = ++clock_;
  // A handler such as faulthandler goes on to print more.
  if (fault.signal == SIGABRT && process.last_words.empty()) process.last_words = recent_output();
  if (reaches_handler) {
    // The JVM's handler probes memory many times over while it reports, which must not push out the real
    // fault.
    std::erase_if(process.caught, [&](const Fault& old) {
      return old.tid == fault.tid && old.registers && fault.registers &&
             old.registers->pc() == fault.registers->pc();
    });
    process.caught.push_back(fault);
    if (process.caught.size() > most_caught) process.caught.pop_front();
  } else {
    process.fatal = fault;
  }
}

void Tracer::on_exec(pid_t tid) {
  if (const auto former = os::ptrace::other_id(tid); former && former != tid) threads_.erase(*former);
  Tracee& process = processes_[tid];
  process = {.birth = process.birth, .parent = process.parent};

  const auto program = os::proc::file(tid, "exe");
  const auto [known, is_new] = tools_.programs.try_emplace(os::identity_of(program));
  std::error_code gone;
  if (is_new)
    known->second = {is_tracer(program), imports_ptrace(program), has_sanitizer(program),
                     fs::read_symlink(program, gone).filename().string().starts_with("python")};
  if (has_run_python_ && !tools_.hash_seed.empty()) os::proc::hide_variable(tid, tools_.hash_seed);
  has_run_python_ |= known->second.is_python;
  job_.has_sanitizer |= known->second.has_sanitizer;
  process.may_call_ptrace = known->second.imports_ptrace;
  any_may_call_ptrace_ |= process.may_call_ptrace;
  // The first program was judged with its variables before the trial began.
  const bool first = !std::exchange(root_has_started_, true);
  if (known->second.is_tracer || (!first && preloads_tracer(os::proc::variables(tid)))) {
    let_go(tid);
    return;
  }
  if (!first && is_privileged(program))
    job_.notes.insert(
        fmt::format("{} cannot change its user while it is traced; try --trace off.", os::proc::name(tid)));
  resume(tid);
}

void Tracer::on_exit_stop(pid_t tid) {
  const pid_t pid = process_of(tid);
  Tracee& process = processes_[pid];
  if (const auto missed = unreported_.extract(tid)) {
    // Its handler never got to run. That is harmless only in a runtime that takes such faults routinely.
    const auto status = os::proc::status(tid);
    const bool routine = status.catches(missed.mapped()) && !process.caught.empty();
    if (!status.ignores(missed.mapped()))
      note_fault({tid, missed.mapped(), os::ptrace::registers(tid)}, routine);
  }
  if (process.fatal && process.fatal->tid == tid && !process.fatal->registers)
    process.fatal->registers = os::ptrace::registers(tid);

  const auto ending = judging_ && !process.caught.empty() ? os::ptrace::pending_exit(tid) : std::nullopt;
  // With exit 0 only the threads that caught a fault are read, since a healthy JVM has caught many.
  const bool exits_after_fault =
      ending && ending->code && (*ending->code != 0 || contains(process.caught, tid, &Fault::tid));
  const auto is_sibling = [&](const auto& entry) { return process_of(entry.first) == pid; };
  if (process.fatal || exits_after_fault || std::ranges::any_of(unreported_, is_sibling)) {
    ProcessReader& reader = reader_of(tid);
    reader.add_thread(tid);
    if (!reader.has_cause() && process.fatal) {
      reader.find_cause(*process.fatal, process.caught);
    } else if (!reader.has_cause() && exits_after_fault) {
      reader.find_cause({tid, 0, os::ptrace::registers(tid)}, process.caught);
    }
  }
  // A main thread that is killed on its own way out may skip this stop, so a faulting thread looks too.
  if (tid == pid || (process.fatal && process.fatal->tid == tid)) {
    const Strings code = os::proc::mapped_code(tid);
    if (judging_ && !ranked_.contains(process.birth)) note_end_of_rank(tid, code);
    add_libraries(code, job_);
  }
  resume(tid);
}

/// Its connections are still open, so no other rank can have noticed yet.
void Tracer::note_end_of_rank(pid_t tid, const Strings& code) {
  constexpr std::size_t most_ranked = 4096;
  const Tracee& process = processes_[process_of(tid)];
  if (ranked_.size() >= most_ranked || !may_have_rank(tid, code)) return;
  const os::Exit exit = os::ptrace::pending_exit(tid).value_or(os::Exit{});
  auto rank =
      read_ending_rank(process_of(tid), tid, process.parent, {exit.code, exit.signal}, tools_.symbols);
  if (rank) ranked_[process.birth] = std::move(*rank);
}

void Tracer::on_death(pid_t tid, const os::Exit& exit) {
  if (const auto thread = threads_.extract(tid); thread && processes_.contains(thread.mapped()))
    processes_[thread.mapped()].ended_threads.insert(tid);
  unreported_.erase(tid);
  awaited_.erase(tid);
  auto node = processes_.extract(tid);
  if (!node || node.mapped().is_meant_to_die) return;
  Tracee& process = node.mapped();

  if (!process.caught.empty() && exit.code != 0) {
    job_.any_may_report = true;
    job_.root_may_report |= tid == root_;
  }
  Crash crash = process.reader ? std::move(*process.reader).finish() : Crash{.process = {.pid = tid}};
  if (crash.signal == 0 && process.fatal)
    std::tie(crash.signal, crash.address, crash.was_sent) =
        std::tie(process.fatal->signal, process.fatal->address, process.fatal->sent);
  // Some deaths, such as by seccomp, are not delivered first.
  if (crash.signal == 0 && judging_ && is_crash_signal(exit.signal)) crash.signal = exit.signal;
  if (crash.signal == 0) return;
  crash.exit = {exit.code, exit.signal};
  crash.last_words = process.last_words;
  crash.ended_by_handler = !process.fatal && exit.code && !is_crash_signal(*exit.code - 128);
  crash.process.is_root = tid == root_;
  crash.process.parent = process.parent;
  crash.process.threads_at_fork = process.threads_at_fork;
  crashes_[process.fault_order == 0 ? ++clock_ : process.fault_order] = std::move(crash);
  // Only the first few can be the trial's crash, and the root, which dies last.
  constexpr std::size_t most_crashes = 16;
  if (crashes_.size() > most_crashes && tid != root_) crashes_.erase(std::prev(crashes_.end()));
}

Snapshot Tracer::finish() && {
  for (auto& [order, crash] : crashes_) job_.crashes.push_back(std::move(crash));
  for (auto& [birth, process] : ranked_) job_.ranked.push_back(std::move(process));
  job_.is_traced = true;
  return std::move(job_);
}

void Tracer::read_work_of_hang() {
  for (auto& process : read_ranks(job_.alive)) {
    const auto tracee = processes_.find(process.pid);
    if (tracee == processes_.end()) continue;
    // A worker may have outlived its rank.
    process.parent = tracee->second.parent;
    ranked_[tracee->second.birth] = std::move(process);
  }
  if (judging_) {
    job_.gpu_work = read_live_gpu_work(job_.alive, tools_.symbols);
  } else {
    drop_moving_work(job_, tools_.symbols);
  }
}

void Tracer::start_reading_hang() {
  constexpr std::size_t most_read = 512;
  std::map<int, pid_t> oldest;
  for (const auto& [pid, process] : processes_) {
    if (!process.fatal) oldest.emplace(process.birth, pid);
  }
  if (oldest.size() > most_read)
    job_.notes.insert(fmt::format("Only the {} oldest processes of a hang were read.", most_read));
  hanging_.clear();
  for (const auto& [birth, pid] : oldest) {
    if (hanging_.size() < most_read) hanging_.push_back(pid);
  }
  for (const auto& [tid, pid] : threads_) {
    if (!contains(hanging_, process_of(tid))) continue;
    awaited_[tid] = os::as_it_sleeps(tid).value_or(os::PausedThread{});
    awaited_[tid].was_running = os::proc::status(tid).state == 'R';
    os::ptrace::interrupt(tid);
  }
}

void Tracer::finish_reading_hang() {
  awaited_.clear();
  for (const pid_t pid : hanging_) {
    const auto found = processes_.find(pid);
    if (found == processes_.end() || !found->second.reader || found->second.fatal) continue;
    Process process = std::move(*std::exchange(found->second.reader, nullptr)).finish().process;
    process.is_root = pid == root_;
    process.threads_at_fork = found->second.threads_at_fork;
    for (auto& thread : process.threads)
      thread.holder_has_ended = found->second.ended_threads.contains(thread.lock_holder);
    if (const auto first = std::ranges::find(job_.alive, pid, &Process::pid); first != job_.alive.end()) {
      note_movement(*first, process);
    } else if (judging_) {
      job_.alive.push_back(std::move(process));
    }
    if (!found->second.caught.empty()) {
      job_.notes.insert(
          fmt::format("A process that hung had caught {} before; its handler may be what is stuck.",
                      signal_name(found->second.caught.back().signal)));
    }
  }
}

}  // namespace crashrate
