#pragma once

#include "execute/cluster.h"
#include "execute/executor.h"
#include "prepare/preparer.h"

namespace crashrate {

/// All that installs, builds or starts a process. Tests replace it with a model.
struct World {
  std::function<Prepared(const Case&)> prepare;
  std::function<std::unique_ptr<Executor>(int jobs)> executor;
  Notify notify = [](const std::string&) {};
  std::function<void(const std::vector<Case>&)> compile_ahead = [](const std::vector<Case>&) {};
};

/// Trials run on this machine, unless there is a cluster.
World real_world(const Dialogue& dialogue, const std::shared_ptr<Cluster>& cluster = nullptr);

}  // namespace crashrate
