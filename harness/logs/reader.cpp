#include "logs/reader.h"

#include <sys/mman.h>

#include "explain/log_ending.h"
#include "explain/log_ranks.h"
#include "logs/passages.h"
#include "os/files.h"

namespace crashrate {
namespace {

LogRecord record_of(const std::vector<fs::path>& files) {
  // Such as rank3.log, or mpirun's rank.3/stderr.
  static const Pattern ranks_file(
      R"((?:^|[^e][/._-]|/)rank[._-]?([0-9]{1,9})(?:[._][A-Za-z.]+|/std(?:err|out))?$)");
  // In torchrun's --log-dir.
  static const Pattern local_ranks_file(R"(attempt_[0-9]+/([0-9]{1,9})/std(?:err|out)\.log$)");
  LogRecord log;
  logs::PassageGatherer gatherer(log);
  std::vector<std::optional<std::int64_t>> local_ranks;
  for (const auto& file : files) {
    gatherer.read(file);
    log.files.back().named_rank = to_integer(ranks_file.extract(file.string()));
    local_ranks.push_back(to_integer(local_ranks_file.extract(file.string())));
  }
  auto passages = std::move(gatherer).finish();
  log.events.reserve(passages.size());
  for (auto& kept : passages) {
    logs::Passage passage = std::move(kept);
    if (!passage.origin.local_rank) passage.origin.local_rank = local_ranks[passage.file];
    passage.form->read(passage, log);
  }
  learn_ranks(log);
  return log;
}

}  // namespace

Snapshot read_logs(const std::vector<fs::path>& files) {
  Snapshot job{.source = Observed::log, .log = std::make_shared<const LogRecord>(record_of(files))};
  const LogAnswer answer = explain_log(*job.log);
  job.output.omitted = answer.excerpt.omitted;
  logs::remove_escapes(answer.excerpt.head, job.output.head);
  logs::remove_escapes(answer.excerpt.tail, job.output.tail);
  job.notes.insert(answer.notes.begin(), answer.notes.end());
  return job;
}

void add_log(std::string_view output, Snapshot& job) {
  try {
    const os::Fd file(memfd_create("output", MFD_CLOEXEC), "make a file in memory");
    os::write_file(file.path(), output);
    job.log = std::make_shared<const LogRecord>(record_of({file.path()}));
  } catch (const std::exception& error) {
    job.notes.insert(
        fmt::format("Its output could not be searched for the first failure: {}.", error.what()));
  }
}

}  // namespace crashrate
