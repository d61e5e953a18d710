#pragma once

#include "model/replay.h"
#include "model/run.h"

namespace crashrate {

struct OpenedBundle {
  Replay replay;
  std::vector<Source> sources;
};

/// Reads a bundle from a stranger. It runs nothing, leaves nothing on disk, and keeps of the case only what
/// `replay` shows before it asks. Throws InputError.
OpenedBundle open_bundle(const std::filesystem::path& zip);

/// The part of that which reads case.json.
Replay read_replay(std::string_view text);

}  // namespace crashrate
