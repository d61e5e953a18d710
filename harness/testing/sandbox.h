#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/time.h"
#include "os/child.h"
#include "os/files.h"
#include "os/process.h"
#include "os/scratch.h"

namespace crashrate {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

/// Found from the test program's own place, so that a build can be copied to a machine with a GPU.
fs::path build_folder();
std::string program_path();
std::string victim_path(const std::string& name = "victim");

/// The message of the exception that `action` throws; empty if it throws none.
std::string error_from(const std::function<void()>& action);

bool is_alive(pid_t pid);

/// For what no pipe can tell of. Throws if it has not come true within two minutes.
void wait_until(const std::function<bool()>& condition);

struct Reply {
  int code = -1;  ///< 128 plus the signal, if one ended it.
  std::string out;
  std::string err;

  [[nodiscard]] nlohmann::json json() const { return nlohmann::json::parse(out); }
  [[nodiscard]] nlohmann::json result(std::size_t index = 0) const { return json().at("results").at(index); }
  /// Both streams, with wrapped lines joined again.
  [[nodiscard]] std::string words() const;
};

/// A program that runs while the test acts on it.
class Running {
 public:
  Running(const Strings& command, const Variables& variables, const fs::path& directory);

  [[nodiscard]] pid_t pid() const { return child_.pid(); }
  Reply finish();

 private:
  os::Pipe out_ = os::make_pipe();
  os::Pipe err_ = os::make_pipe();
  os::Child child_;
};

/// Runs the real program in a folder of its own, whose name has a space in it. Of the caller's variables it
/// keeps only those that say where tools are.
class Sandbox : public testing::Test {
 protected:
  Sandbox();

  [[nodiscard]] const fs::path& folder() const { return folder_; }
  fs::path write(const fs::path& name, std::string_view bytes) const;
  [[nodiscard]] Strings lines_of(const fs::path& name) const;

  /// A named pipe. Reading it with `lines_of` waits until a trial has written to it.
  void make_fifo(const fs::path& name) const;

  [[nodiscard]] Running start(const Strings& arguments) const;
  Reply crashrate(const Strings& arguments) const;
  Reply execute(const Strings& command) const;

  /// `crashrate run --json - ARGUMENTS...`
  Reply run(Strings arguments) const;

  /// The output of one trial of the latest run.
  [[nodiscard]] std::string output_of_trial(int number = 1) const;

  [[nodiscard]] const Variables& variables() const { return variables_; }
  void set_variable(const std::string& name, const std::string& value) { variables_[name] = value; }

  /// Puts the programs of $CRASHRATE_TEST_ENVIRONMENT first. False if `python3` then has no torch.
  bool use_torch();
  /// Puts the Python that has Jupyter first. False if there is none.
  bool use_jupyter();

  /// Puts a model of NVIDIA's driver ahead of any real one.
  void pretend_gpus(int count);

 private:
  os::TemporaryFolder root_;
  fs::path folder_;
  Variables variables_;
};

}  // namespace crashrate
