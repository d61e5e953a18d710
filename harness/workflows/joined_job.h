#pragma once

#include "model/run.h"

// Joins the runs that `watch` has stored on the nodes of one job. No clock says which failed first.
namespace crashrate {

struct JoinedJob {
  Run run;  ///< That of the node that tells most, with the ending of the whole job.
  fs::path store;
};

/// `run` is in the first store. It comes back as it is unless it is of a part of a job.
JoinedJob join_job(Run run, const std::vector<fs::path>& stores);

}  // namespace crashrate
