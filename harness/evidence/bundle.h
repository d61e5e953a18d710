#pragma once

#include "evidence/gather.h"
#include "searches/replay/replay.h"

namespace crashrate {

/// A bundle's case.json. Its source and its command's scripts are named relative to the folder `sources`.
struct BundledCase {
  Case spec;
  Reported reported;
};
STORED_FIELDS(BundledCase, spec, reported)

namespace bundle {

/// Raised only for a change that an older release could misread. Every earlier format stays readable.
inline constexpr int format = 1;

inline constexpr auto manifest = "manifest.json";
inline constexpr auto case_file = "case.json";
inline constexpr auto sources = "sources/";

}  // namespace bundle
/// The bytes of a zip of under 25 MB. It masks the further logs that it reads, and adds to `evidence.masked`.
std::string make_bundle(Evidence& evidence, const Store& store, RunKey key, Mask& mask);

struct OpenedBundle {
  BundledCase replay;
  std::vector<Source> sources;
};

/// Reads a bundle from a stranger. It runs nothing, leaves nothing on disk, and keeps of the case only what
/// `replay` shows before it asks. Throws InputError.
OpenedBundle open_bundle(const std::filesystem::path& zip);

/// The part of that which reads case.json.
BundledCase read_replay(std::string_view text);

}  // namespace crashrate
