#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <optional>

#include "os/fd.h"
#include "os/variables.h"

namespace crashrate::os {

/// What a child is shut in before it starts its program.
struct Confinement {
  std::vector<Fd> namespaces;  ///< Entered in this order.
  Fd landlock;                 ///< Its rules, if it is open.
};

struct Spawn {
  std::vector<std::string> command;
  Variables variables;
  std::filesystem::path directory;  ///< Empty for the caller's.
  const Fd* standard_output = nullptr;
  const Fd* standard_error = nullptr;
  bool trace = false;           ///< It is seized before it runs.
  std::int64_t core_limit = 0;  ///< In bytes.
  std::filesystem::path input = "/dev/null";
  /// With this, root also keeps only its rights over files, users and its own resources.
  const Confinement* confinement = nullptr;
  std::string_view call_filter;  ///< From `compile_filter`. Empty for none.
};

/// A program started in a session of its own, with default signals.
/// It is killed if the thread that started it ends.
class Child {
 public:
  explicit Child(const Spawn& spawn);

  [[nodiscard]] pid_t pid() const { return pid_; }
  /// False also if tracing was asked for and refused.
  [[nodiscard]] bool is_traced() const { return traced_; }

  /// The answering end of its filter, for the caller to keep. Even the start of the program may wait for it.
  [[nodiscard]] Fd take_listener() { return std::move(listener_); }

  /// Once the child has ended: why the program never started, if it did not.
  [[nodiscard]] std::optional<std::string> start_failure() const;

 private:
  struct Start;
  struct Release {
    void operator()(Start* start) const;
  };

  std::string program_;
  std::unique_ptr<Start, Release> start_;
  Fd listener_;
  bool traced_ = false;
  pid_t pid_ = 0;
};

}  // namespace crashrate::os
