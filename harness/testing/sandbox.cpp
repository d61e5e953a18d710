#include "testing/sandbox.h"

#include <sys/stat.h>

#include <csignal>

#include "base/pattern.h"
#include "os/deadline.h"

namespace crashrate {

fs::path build_folder() {
  return fs::canonical("/proc/self/exe").parent_path().parent_path();
}

std::string program_path() {
  return build_folder() / "bin/crashrate";
}

std::string victim_path(const std::string& name) {
  return build_folder() / "victims" / name;
}

std::string error_from(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "";
}

bool is_alive(pid_t pid) {
  return kill(pid, 0) == 0;
}

void wait_until(const std::function<bool()>& condition) {
  for (const os::Deadline deadline(Seconds(120)); !condition(); os::wait_readable({}, Seconds(0.05))) {
    if (deadline.passed()) throw std::runtime_error("the test waited in vain");
  }
}

std::string Reply::words() const {
  return join(split(out + err, " \n"), " ");
}

Running::Running(const Strings& command, const Variables& variables, const fs::path& directory)
    : child_({command, variables, directory, &out_.write, &err_.write}) {
  out_.write.close();
  err_.write.close();
}

Reply Running::finish() {
  Reply reply;
  // Supervisors share these streams, so their end also means that every supervisor has finished.
  while (out_.read.is_open() || err_.read.is_open()) {
    os::wait_readable(std::array<const os::Fd*, 2>{&out_.read, &err_.read}, os::Seconds(60));
    reply.out += os::read_available(out_.read);
    reply.err += os::read_available(err_.read);
  }
  if (const auto exit = os::wait_for_exit(pid(), os::Seconds(60)))
    reply.code = exit->code.value_or(128 + exit->signal);
  EXPECT_THAT(reply.err,
              Not(testing::ContainsRegex("==ERROR: [A-Za-z]+Sanitizer|\\.(cpp|h):[0-9:]+ runtime error")));
  return reply;
}

Sandbox::Sandbox() : folder_(fs::canonical(root_.path()) / "my work"), variables_(os::current_variables()) {
  // The caller's OMP_NUM_THREADS, PYTEST_ADDOPTS or GITHUB_ACTIONS would change what crashrate does and
  // prints.
  static const Pattern finds_tools(
      "^(PATH|HOME|CC|CXX|CPATH|LIBRARY_PATH|LD_LIBRARY_PATH|CUDA_HOME|PYENV_.*|RUSTUP_.*|CRASHRATE_CACHE|.*"
      "SAN_OPTIONS)$");
  std::erase_if(variables_, [](const auto& variable) { return !finds_tools.found_in(variable.first); });
  fs::create_directories(folder_ / "tmp");
  variables_["TMPDIR"] = folder_ / "tmp";
}

fs::path Sandbox::write(const fs::path& name, std::string_view bytes) const {
  fs::path file = folder_ / name;
  fs::create_directories(file.parent_path());
  os::write_file(file, bytes);
  if (bytes.starts_with("#!")) fs::permissions(file, fs::perms::owner_exec, fs::perm_options::add);
  return file;
}

Strings Sandbox::lines_of(const fs::path& name) const {
  return split(os::read_file(folder_ / name), "\n");
}

void Sandbox::make_fifo(const fs::path& name) const {
  ASSERT_EQ(mkfifo((folder_ / name).c_str(), 0600), 0);
}

Running Sandbox::start(const Strings& arguments) const {
  Strings command{program_path()};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return {command, variables_, folder_};
}

Reply Sandbox::crashrate(const Strings& arguments) const {
  return start(arguments).finish();
}

Reply Sandbox::execute(const Strings& command) const {
  return Running(command, variables_, folder_).finish();
}

Reply Sandbox::run(Strings arguments) const {
  arguments.insert(arguments.begin(), {"run", "--json", "-"});
  return crashrate(arguments);
}

std::string Sandbox::output_of_trial(int number) const {
  return crashrate({"show", "--trial", std::to_string(number), "--json", "-"})
      .json()
      .at("trial")
      .at("output");
}

bool Sandbox::use_jupyter() {
  const auto jupyter = os::find_program("jupyter", variables_);
  if (jupyter) os::prepend(variables_, "PATH", jupyter->parent_path());
  return jupyter.has_value();
}

bool Sandbox::use_torch() {
  const std::string prefix = os::variable("CRASHRATE_TEST_ENVIRONMENT");
  if (!prefix.empty()) os::prepend(variables_, "PATH", prefix + "/bin");
  return execute({"python3", "-c", "import importlib.util as u; exit(not u.find_spec('torch'))"}).code == 0;
}

void Sandbox::pretend_gpus(int count) {
  variables_.erase("CUDA_VISIBLE_DEVICES");
  variables_["FAKE_GPUS"] = std::to_string(count);
  os::prepend(variables_, "LD_LIBRARY_PATH", victim_path("driver"));
}

}  // namespace crashrate
