#pragma once

#include "model/snapshot.h"
#include "model/trial.h"

// What differs in judging a trial of a server.
namespace crashrate {

/// Of a hang it keeps only the side that the other waits for. It notes a crash that is the client's.
void tell_client_from_server(Snapshot& job);

/// A server that never got ready was not run, unless it has crashed.
void set_aside_unless_ready(const Snapshot& job, const Strings& texts_seen, Ending& ending);

}  // namespace crashrate
