#pragma once

#include "model/trial.h"

namespace crashrate {

/// "at::native::stft (libtorch_cpu.so, SpectralOps.cpp:12)", or "libcufft.so.12+0x4b935c".
std::string short_frame(const Frame& frame);

/// A few lines that place a fault: its first telling frames, its Python frame, and its process if that is not
/// the trial's first.
Words telling_lines(const Ending& ending, std::size_t most_frames);

/// One thread's frames, numbered, with full names and offsets.
std::string frames_text(const std::vector<Frame>& frames);

/// Every process and thread that was read.
std::string stacks_text(const Ending& ending);

}  // namespace crashrate
