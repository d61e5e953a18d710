#pragma once

#include <csignal>

#include "base/text.h"
#include "os/channel.h"

namespace crashrate {

/// Has a supervisor end its trial now, as it would at the timeout.
inline constexpr int cut_signal = SIGUSR1;

/// The kinds of message between the coordinator and a supervisor.
namespace message {
inline constexpr char launch = 'L';    ///< To it: the Launch for the trials that follow.
inline constexpr char request = 'T';   ///< To it: a TrialRequest.
inline constexpr char recall = 'C';    ///< To it: drop any trial under way. From it: that is done.
inline constexpr char record = 'R';    ///< From it: the TrialRecord.
inline constexpr char farewell = 'F';  ///< From it, at its end. If that fails, the coordinator has died.
inline constexpr char error = 'E';     ///< From it: why it cannot go on.
}  // namespace message

/// The life of one slot's process: it runs trials one at a time, each with a private folder in `scratch`.
/// When the channel closes, for whatever reason, it ends the trial under way and returns.
void supervise_slot(const os::Channel& coordinator, int slot, const fs::path& scratch);

}  // namespace crashrate
