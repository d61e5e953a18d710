#include "searches/operators/warm_tester.h"

#include <fstream>

#include "base/pattern.h"
#include "environments/environment.h"
#include "explain/frames.h"
#include "explain/launches.h"
#include "explain/output.h"
#include "os/files.h"
#include "os/signals.h"
#include "searches/search.h"
#include "shipped/shipped.h"

namespace crashrate {
namespace {

/// For the trials that verify repro.py and repro.cpp.
constexpr std::int64_t faults_to_verify = 2;
/// compute-sanitizer reports every thread of a kernel, which can take minutes. Starting it again takes less.
constexpr Seconds patience_with_report(2);

/// Tools spell the namespaces of a kernel differently.
std::string last_name_of(const std::string& kernel) {
  const std::string name = plain_name(kernel);
  return name.substr(name.rfind(':') + 1);
}

std::string without_numbers(const std::string& message) {
  static const Pattern number("-?[0-9]+");
  return number.replace(message, "");
}

std::string text_from(const fs::path& file, std::int64_t offset) {
  std::string text(4096, '\0');
  std::ifstream stream(file);
  text.resize(stream.seekg(offset).read(text.data(), std::ssize(text)).gcount());
  return text;
}

}  // namespace

void DeviceFaults::require_one(std::int64_t kept) const {
  if (left() <= kept)
    throw UsedUp("it has faulted the GPU {}, and needs more than --max-device-faults allows",
                 counted(count_, "time"));
}

WarmTester::WarmTester(Campaign& campaign, Launch launch, fs::path folder, WarmTarget target,
                       DeviceFaults& device_faults)
    : campaign_(campaign),
      launch_(std::move(launch)),
      folder_(std::move(folder)),
      target_(std::move(target)),
      device_faults_(device_faults) {
  // The sanitizer lets a kernel fail its assertion.
  if (target_.ending.outcome == Outcome::gpu_fault && target_.ending.cuda_error != "cudaErrorAssert")
    sanitizer_ = find_compute_sanitizer(launch_.environment).value_or("");
  // A dump would abort a candidate before it could tell of its error.
  launch_.environment.erase("CUDA_ENABLE_COREDUMP_ON_EXCEPTION");
  launch_.options.trace = false;
  launch_.options.timeout = std::chrono::days(1);
  launch_.keeping = {};
  if (launch_.fence) launch_.fence->writable.push_back(folder_);
}

void WarmTester::stop() {
  if (server_) std::exchange(server_, nullptr)->cancel();
}

void WarmTester::start(const OperatorReplay& replay) {
  for (const auto& file : os::glob(folder_, "*.{py,json,log}")) fs::remove(file);
  asked_ = 0;
  log_read_ = 0;
  Launch launch = launch_;
  launch.command = {launch.command.front(),
                    escaped_for_trial(shipped_root() / "harness/python/replay_operators.py"),
                    escaped_for_trial(folder_), uses_sanitizer() ? "stay" : "fork"};
  for (const auto& call : replay.calls) {
    if (!call.module.empty()) launch.command.push_back(call.module);
  }
  if (uses_sanitizer())
    launch.command.insert(
        launch.command.begin(),
        {sanitizer_, "--destroy-on-device-error", "kernel", "--report-api-errors", "no", "--show-backtrace",
         "device", "--print-limit", "0", "--log-file", escaped_for_trial(folder_ / "sanitizer.log")});
  server_ = campaign_.world().executor(1);
  server_->start({}, std::make_shared<const Launch>(std::move(launch)));
  if (!uses_sanitizer()) return;
  // It does not work on every machine.
  const Answer answer = ask("import torch\ntorch.ones(1, device='cuda').item()\n");
  if (answer.exception.empty() && answer.signal == 0 && !contains(answer.report, "rror")) return;
  stop();
  sanitizer_.clear();
  start(replay);
}

WarmTester::Answer WarmTester::ask(const std::string& script) {
  const fs::path reply = folder_ / fmt::format("{}.json", ++asked_);
  const fs::path log = folder_ / "sanitizer.log";
  os::publish_file(folder_ / fmt::format("{}.py", asked_), script);
  Answer answer;
  std::optional<os::Deadline> patience;
  while (!os::is_file(reply) && server_) {
    os::throw_if_interrupted();
    if (campaign_.is_out_of_time()) throw OutOfTime();
    for (const auto& ended : server_->wait(Seconds(0.001))) {
      if (!ended.obstacle.empty()) throw Error("{}", ended.obstacle);
      answer = {ended.ending.signal, "its end", ended.ending.message};
      server_.reset();
    }
    if (!patience && !read_kernel_report(text_from(log, log_read_)).kernel.empty())
      patience.emplace(patience_with_report);
    if (patience && patience->passed()) stop();
  }
  if (os::is_file(reply)) {
    const auto fields = nlohmann::json::parse(os::read_file(reply));
    answer = {fields.value("signal", 0), fields.value("exception", ""), fields.value("message", "")};
  }
  answer.report = text_from(log, std::exchange(log_read_, std::max<std::int64_t>(0, os::size_of_file(log))));
  return answer;
}

WarmTester::Answer WarmTester::attempt(const OperatorReplay& replay) {
  Strings settings;
  for (const auto& setting : replay.calls.back().settings) settings.push_back(setting.python);
  // In one process, a setting outlasts its candidate.
  if (std::exchange(settings_, settings) != settings && uses_sanitizer()) stop();
  if (!server_) start(replay);
  // The sanitizer does not stop every fault. And a smaller call may fault the GPU where the original did not.
  const bool is_on_device = target_.ending.outcome == Outcome::gpu_fault;
  if (is_on_device || device_faults_.count() > 0)
    device_faults_.require_one(is_on_device ? faults_to_verify : 1);
  ++trials_;
  Answer answer = ask(python_repro(replay));
  if (find_sticky_error(answer.message) || (is_on_device && answer.signal != 0)) device_faults_.add();
  if (uses_sanitizer() && find_sticky_error(answer.message)) stop();
  return answer;
}

bool WarmTester::is_the_fault(const Answer& answer) const {
  const Ending& ending = target_.ending;
  if (ending.outcome == Outcome::crashed) return answer.signal == ending.signal;
  if (ending.outcome == Outcome::failed)
    return answer.exception == target_.exception &&
           without_numbers(answer.message) == without_numbers(target_.message);
  if (const auto error = find_sticky_error(answer.message); error && error->name == ending.cuda_error)
    return true;
  const std::string caught = read_kernel_report(answer.report).kernel;
  const std::string known = kernel_of(ending);
  return !caught.empty() && (known.empty() || last_name_of(caught) == last_name_of(known)) &&
         contains(answer.report, "misaligned") == (ending.cuda_error == "cudaErrorMisalignedAddress");
}

void WarmTester::run(const Strings& candidates, const Quota& quota) {
  for (const auto& candidate : candidates) {
    Seen& seen = seen_[candidate];
    while (!seen.is_settled(quota)) {
      const Answer answer = attempt(replay_in(candidate));
      const bool is_it = is_the_fault(answer);
      seen.faults = seen.faults + stats::Count{is_it ? 1 : 0, 1};
      if (is_it) continue;
      if (answer.signal != 0 || !read_kernel_report(answer.report).kernel.empty()) {
        ++seen.other_crashes;
      } else if (!answer.exception.empty()) {
        ++seen.failures;
        last_failure_ = answer.message;
      }
    }
    if (seen.meets(quota)) return;
  }
}

Seen WarmTester::seen(const std::string& candidate) const {
  const auto found = seen_.find(candidate);
  return found == seen_.end() ? Seen{} : found->second;
}

}  // namespace crashrate
