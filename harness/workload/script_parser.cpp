#include "workload/script_parser.h"

#include <unistd.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "environments/environment.h"
#include "model/serial.h"
#include "os/process.h"
#include "os/signals.h"
#include "os/tree.h"

namespace crashrate {
namespace {

os::Spawn parser_for(const Launch& launch, const Strings& words, const os::Pipe& orders,
                     const os::Pipe& replies) {
  Variables variables = helper_variables(launch.environment);
  variables.erase("PYTHONPATH");
  return {.command = concat({{expand_for_trial(launch.command.front(), "", "", "")}, words}),
          .variables = variables,
          .standard_output = &replies.write,
          .standard_error = &replies.write,
          .input = fmt::format("/proc/self/fd/{}", orders.read.get())};
}

}  // namespace

ScriptParser::ScriptParser(const Launch& launch, const Strings& words)
    : child_(parser_for(launch, concat({words, {folder_.path()}}), orders_, replies_)) {
  replies_.write.close();
}

ScriptParser::~ScriptParser() {
  os::send_signal(child_.pid(), SIGKILL);
  os::wait_for_exit(child_.pid(), Seconds(5));
}

nlohmann::json ScriptParser::ask(const std::string& function, const nlohmann::json& arguments) {
  os::write_file(folder_.path() / "request", to_text(nlohmann::json::array({function, arguments})));
  std::ignore = write(orders_.write.get(), "\n", 1);
  std::string said;
  while (!said.ends_with('\0')) {
    if (!replies_.read.is_open())
      throw Inconclusive("the script could not be read: {}",
                         concat({{"its parser ended"}, split(said, "\n")}).back());
    os::wait_readable(std::array<const os::Fd*, 1>{&replies_.read}, Seconds(0.1));
    said += os::read_available(replies_.read);
    os::throw_if_interrupted();
  }
  return nlohmann::json::parse(os::read_file(folder_.path() / "reply"));
}

}  // namespace crashrate
