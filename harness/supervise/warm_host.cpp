// The body of a message to python/warm_host.py is a list of words, parted by NULs. The first has a working
// folder, the first argument and the files of modules. Each later one asks for a trial: a working folder, the
// input, the number of arguments, those, and the variables.

#include "supervise/warm_host.h"

#include <csignal>

#include "model/serial.h"
#include "os/files.h"
#include "os/ptrace.h"
#include "os/tree.h"

namespace crashrate {
namespace {

namespace from_host {
constexpr char ready = 'R';
constexpr char forked = 'P';   ///< With the trial's pid.
constexpr char refusal = 'N';  ///< With the reason.
}  // namespace from_host

constexpr Seconds patience_with_host(30);

bool is_python(const fs::path& program) {
  return program.filename().string().starts_with("python");
}

void send_words(const os::Channel& channel, const Strings& words) {
  // If the host has died, its silence tells.
  std::ignore = channel.send('W', join(words, std::string(1, '\0')));
}

}  // namespace

std::optional<PythonCall> python_call_in(const os::Spawn& spawn) {
  const std::string& program = spawn.command.front();
  const Strings rest(spawn.command.begin() + 1, spawn.command.end());
  if (is_python(program)) {
    const bool is_plain = !rest.empty() && (rest[0] == "-m" ? rest.size() > 1 : rest[0].ends_with(".py"));
    return is_plain ? std::optional(PythonCall{{program}, rest}) : std::nullopt;
  }
  const fs::path script = contains(program, "/") ? spawn.directory / program
                                                 : os::find_program(program, spawn.variables).value_or("");
  const std::string start = os::read_part(script, 0, 256);
  const Strings interpreter =
      start.starts_with("#!") ? split(start.substr(2, start.find('\n') - 2), " \t") : Strings{};
  if (interpreter.empty() || !is_python(interpreter.back())) return std::nullopt;
  return PythonCall{interpreter, concat({{script}, rest})};
}

WarmHost::WarmHost(const Launch& launch, os::Spawn spawn, const fs::path& scratch)
    : calls_(launch, scratch, spawn) {
  const WarmStart& start = launch.warm.value();
  const PythonCall call = python_call_in(spawn).value();
  auto [ours, theirs] = os::Channel::connected_pair();
  spawn.command = concat({call.interpreter, {start.host}});
  spawn.standard_output = &theirs.fd();
  spawn.standard_error = &output_.write;
  spawn.input = "/dev/null";
  spawn.trace = false;
  calls_.listen(host_.emplace(spawn));
  channel_ = std::move(ours);
  modules_ = concat({{spawn.directory, call.arguments.front()},
                     from_wire<Footprint>(os::read_file(start.footprint)).modules});
}

WarmHost::~WarmHost() {
  // If it has been reaped, its id may be another's.
  if (contains(os::descendants(), host_->pid())) os::signal_descendants(SIGKILL);
  os::wait_for_exit(host_->pid(), Seconds(1));
}

bool WarmHost::has_died() const {
  return is_ready_ && os::wait_readable(std::array{&channel_->fd()}, {})[0];
}

/// Returns the message's body. Without one, either there is an obstacle, or the coordinator has cancelled.
std::optional<std::string> WarmHost::wait_for(char kind, Seconds timeout, const os::Fd& coordinator) {
  for (const os::Deadline deadline(timeout); obstacle_.empty();) {
    const auto ready = os::wait_readable(
        std::array<const os::Fd*, 4>{&calls_.fd(), &output_.read, &channel_->fd(), &coordinator},
        deadline.left());
    if (ready[0]) calls_.answer_next();
    if (ready[1]) os::read_available(output_.read);
    const auto message = ready[2] ? channel_->receive() : std::nullopt;
    if (message && message->kind == kind) return message->body;
    if (message && message->kind == from_host::refusal) {
      obstacle_ = message->body;
    } else if (ready[2] || deadline.passed()) {
      obstacle_ = "its imports alone do not end well";
    } else if (ready[3]) {
      break;
    }
  }
  return std::nullopt;
}

std::optional<pid_t> WarmHost::fork_trial(const os::Spawn& spawn) {
  const Strings arguments = python_call_in(spawn).value().arguments;
  Strings words = concat({{spawn.directory, spawn.input, std::to_string(arguments.size())}, arguments});
  for (const auto& [name, value] : spawn.variables) add_to(words, "{}={}", name, value);
  send_words(*channel_, words);
  const auto pid = wait_for(from_host::forked, patience_with_host);
  // Until the host is ready again, the trial may not yet be this process's child.
  if (!pid || !wait_for(from_host::ready, patience_with_host)) return std::nullopt;
  return static_cast<pid_t>(to_integer(*pid).value());
}

std::optional<FinishedTrial> WarmHost::run_trial(const os::Spawn& spawn, const Launch& launch,
                                                 const fs::path& tmp, const Controls& controls,
                                                 StackTools& tools) {
  // It cannot read until its own start has been answered, and the list is longer than a socket holds.
  if (!modules_.empty() && wait_for(from_host::ready, patience_with_host))
    send_words(*channel_, std::exchange(modules_, {}));
  is_ready_ = is_ready_ ||
              wait_for(from_host::ready, launch.options.timeout + patience_with_host, controls.coordinator);
  if (!is_ready_ && obstacle_.empty()) return std::nullopt;
  while (!os::read_available(output_.read).empty()) {
  }
  calls_.start_over(launch, tmp);
  const os::Stopwatch starting;
  const auto pid = obstacle_.empty() ? fork_trial(spawn) : std::nullopt;
  if (!pid) return FinishedTrial{.start_failure = obstacle_};
  const bool is_traced = spawn.trace && os::ptrace::seize(*pid);
  os::send_signal(*pid, SIGUSR1);
  return follow_trial({*pid, is_traced, output_.read, starting.elapsed(), {host_->pid()}}, launch, controls,
                      calls_, tools);
}

}  // namespace crashrate
