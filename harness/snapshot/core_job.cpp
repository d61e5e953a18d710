#include "snapshot/core_job.h"

#include <elf.h>

#include "base/error.h"
#include "base/pattern.h"
#include "base/signals.h"
#include "explain/frames.h"
#include "explain/output.h"
#include "os/scratch.h"
#include "os/unpack.h"
#include "snapshot/core_image.h"
#include "snapshot/gpu_dump.h"
#include "snapshot/job_parts.h"
#include "snapshot/process_memory.h"
#include "snapshot/process_reader.h"

namespace crashrate {
namespace {

Sighting read_gpu_core(const fs::path& file, const std::string& name) {
  const auto dump = read_gpu_dump(file);
  if (!dump) throw InputError("{} is a dump of a GPU that shows no fault, or that was cut short", name);
  return {
      .job = {.source = Observed::core,
              .gpu_error = find_sticky_error("coredump: Detected an exception of type " + dump->exception),
              .gpu_work = {{.dumped = dump->kernel}},
              .notes = {"A dump of the GPU does not say which line launched the kernel."}}};
}

/// Of the files that are not as they were, those that a stack passes through matter most.
void add_notes(const CoreFile& core, const CoreImage& image, const Process& process, Snapshot& job) {
  const auto add = [&](const std::set<std::string>& files, std::string_view what) {
    Strings paths(files.begin(), files.end());
    std::ranges::stable_partition(paths, [&](const std::string& path) {
      return !process.threads.empty() && contains(process.threads.front().frames, path, &Frame::path);
    });
    if (!paths.empty())
      job.notes.insert(
          fmt::format("These {}, and were not used: {}. A stack has no names in them and ends there, and the "
                      "bug's id and "
                      "package may then differ from those of the live crash.",
                      what, first_few(paths, 6)));
  };
  add(image.changed, "have changed since the core was written");
  add(image.missing, "are missing on this machine");
  if (core.size < core.whole_size)
    job.notes.insert(
        fmt::format("The core was cut short, at {} of {}, so stacks may end early, and the bug's id may "
                    "differ from that of the "
                    "live crash. Raise `ulimit -c`, or ProcessSizeMax and ExternalSizeMax in coredump.conf.",
                    format_size(core.size), format_size(core.whole_size)));
}

void add_reason_for_abort(const CoreFile& core, const CoreImage& image, const Crash& crash, Snapshot& job) {
  static const Pattern throwing("^__cxa_(re)?throw|terminate|__gxx_personality");
  if (passes_through(crash.process.threads.front(), throwing))
    job.output.head = ProcessMemory(image).uncaught_exception(core.threads.front().registers.sp());
  if (job.output.head.empty())
    job.notes.insert(
        "A core lacks what the job printed as it aborted. Look for the reason in its log; with that, the "
        "cause and the "
        "bug's id may differ.");
}

Sighting read_process_core(const fs::path& file, const std::string& name, Seconds written,
                           const LibraryHint& hint) {
  const CoreFile core(file, name);
  const CoreImage image(core, written);
  Sighting seen{.job = {.source = Observed::core}, .variables = image.first_variables()};
  Snapshot& job = seen.job;
  std::set<std::string> code;
  for (const auto& mapping : image.mappings()) {
    if (mapping.is_code && !image.file(mapping.path).empty()) code.insert(mapping.path);
  }
  add_libraries({code.begin(), code.end()}, job);
  hint(job.mapped);

  Symbols symbols;
  ProcessReader reader(image, symbols);
  const bool has_crashed = is_crash_signal(core.signal);
  for (const auto& thread : core.threads)
    reader.add_thread(thread.id, !has_crashed && image.system_call(thread.id).value().number < 0);
  const auto& first = core.threads.front();
  const auto& [now_exiting, address, sender] = core.delivery;
  if (has_crashed)
    reader.find_cause_afterwards(
        {first.id, core.signal, first.registers, address, sender == core.pid, sender != 0});
  Crash crash = std::move(reader).finish();
  crash.process.is_root = true;

  std::tie(seen.command, seen.directory) = std::tie(crash.process.command, crash.process.directory);
  add_notes(core, image, crash.process, job);
  if (crash.signal == SIGABRT && crash.abort_message.empty()) add_reason_for_abort(core, image, crash, job);
  if (has_crashed) {
    job.exit = crash.exit = {.signal = core.signal};
    job.crashes.push_back(std::move(crash));
    return seen;
  }
  job.is_stalled = true;
  add_statements(crash.process, text_on_disk);
  job.alive.push_back(std::move(crash.process));
  job.notes.insert(
      "The process had not crashed. A core is one moment, and cannot show whether it was still moving.");
  return seen;
}

}  // namespace

bool may_be_core(const fs::path& file) {
  return os::is_file(file) && os::unpacked_start(file, SELFMAG) == ELFMAG;
}

Sighting read_core(const fs::path& file, const LibraryHint& hint) {
  std::optional<os::ScratchFolder> scratch;
  fs::path plain = file;
  std::string damage;
  if (!os::starts_with_bytes(file, ELFMAG)) {
    plain = scratch.emplace().path() / "core";
    damage = os::unpack(file, plain);
  }
  const auto header = value_in<Elf64_Ehdr>(os::read_part(plain, 0, sizeof(Elf64_Ehdr)));
  if (header.e_type != ET_CORE)
    throw InputError("{} is a program or a library, and no core; to run it, use `crashrate watch -- {}`",
                     file.string(), file.string());
  Sighting seen = header.e_machine == EM_CUDA ? read_gpu_core(plain, file)
                                              : read_process_core(plain, file, os::modified(file), hint);
  if (!damage.empty()) seen.job.notes.insert(fmt::format("Only a part of it could be unpacked: {}.", damage));
  return seen;
}

}  // namespace crashrate
