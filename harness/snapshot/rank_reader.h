#pragma once

#include "model/snapshot.h"
#include "snapshot/image.h"
#include "snapshot/symbols.h"

// What a process knows of the job that it is a rank of.
namespace crashrate {

/// By what torch has told it, or else by what its launcher has set.
std::optional<Membership> membership_of(const ProcessImage& image);

/// A quick test, for a thread that has these files mapped as code.
bool may_have_rank(pid_t thread, const Strings& code);

/// Of a process that need not be stopped. It has no flight record.
std::optional<RankProcess> read_rank(pid_t pid);
std::optional<FlightRecord> read_flight_of(pid_t pid);
/// Of those that have a rank, with their flight records.
std::vector<RankProcess> read_ranks(const std::vector<Process>& alive);
/// Through a traced thread that is at its exit stop. Nothing for a helper that has ended well.
std::optional<RankProcess> read_ending_rank(pid_t pid, pid_t thread, pid_t parent, const ExitStatus& exit,
                                            Symbols& symbols);

/// Equal on all the nodes of one job; empty if its launcher has set nothing that is.
std::string job_name_in(const Variables& variables);

}  // namespace crashrate
