#pragma once

#include <nlohmann/json_fwd.hpp>

#include "model/launch.h"
#include "os/child.h"
#include "os/scratch.h"

namespace crashrate {

/// python/reduce_script.py or reduce_cpp.py. It stays running, since starting it takes longer
/// than many a trial.
class ScriptParser {
 public:
  /// `launch` starts with the Python to use, and `words` are for that.
  ScriptParser(const Launch& launch, const Strings& words);
  ScriptParser(const ScriptParser&) = delete;
  ScriptParser& operator=(const ScriptParser&) = delete;
  ~ScriptParser();

  /// Calls one of its functions. Throws Inconclusive.
  nlohmann::json ask(const std::string& function, const nlohmann::json& arguments);

 private:
  os::ScratchFolder folder_;
  os::Pipe orders_ = os::make_pipe();  ///< A line here says that a request is in the folder.
  os::Pipe replies_ = os::make_pipe();
  os::Child child_;
};

}  // namespace crashrate
