#pragma once

#include "model/case.h"
#include "model/launch.h"

// Any kind of workload is a server if its case has a client.
namespace crashrate {

/// Throws InputError.
void check_serving(const Case& spec);

/// Has runtime/server_host.c run the launch's command and the client.
void add_server_host(const Case& spec, Launch& launch);
Launch without_server_host(Launch launch);

/// Lines for bash that do the same as one trial. `server` is already a line for a shell.
std::string serving_by_hand(const std::string& server, const Serving& serving);

}  // namespace crashrate
