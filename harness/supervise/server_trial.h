#pragma once

#include "model/snapshot.h"
#include "model/trial.h"

// What differs in judging a trial of a server.
namespace crashrate {

/// In a hang, the host and the client only wait for the server.
void keep_only_server(Snapshot& job);

/// A server that never got ready was not run, unless it has crashed.
void set_aside_unless_ready(const Snapshot& job, const Strings& texts_seen, Ending& ending);

}  // namespace crashrate
