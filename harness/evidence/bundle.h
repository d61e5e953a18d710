#pragma once

#include "evidence/gather.h"
#include "searches/replay/replay.h"

namespace crashrate {

/// A bundle's case.json. Its paths are those of `Repro`, and start from the folder `sources`.
struct BundledCase {
  Case spec;
  Reported reported;
  Strings folders;
  ProjectPlace project;
};
STORED_FIELDS(ProjectPlace, top, part, code)
STORED_FIELDS(BundledCase, spec, reported, folders, project)

namespace bundle {

/// Raised only for a change that an older release could misread. Every earlier format stays readable.
inline constexpr int format = 3;
/// A bundle that builds nothing is written so that older releases read it too.
inline constexpr int format_without_build = 2;
inline constexpr std::size_t most_files = 2000;

inline constexpr auto manifest = "manifest.json";
inline constexpr auto case_file = "case.json";
inline constexpr auto sources = "sources/";
inline constexpr auto binaries = "prebuilt/";

}  // namespace bundle
inline bool is_program(std::string_view bytes) {
  return bytes.starts_with("#!") || bytes.starts_with("\177ELF");
}

/// The bytes of a zip of under 25 MB. It masks the further logs that it reads, and adds to `evidence.masked`.
std::string make_bundle(Evidence& evidence, const Store& store, Mask& mask);

struct OpenedBundle {
  BundledCase replay;
  std::vector<Source> sources;
  std::vector<Source> binaries;  ///< What its build made for the reporter.
};

/// Reads a bundle from a stranger. It runs nothing, leaves nothing on disk, and keeps of the case only what
/// `replay` shows before it asks. Throws InputError.
OpenedBundle open_bundle(const fs::path& zip);

/// Writes its files into `sources` in that folder, and makes the paths of `spec` lead there. Throws
/// InputError.
void unpack_sources(const OpenedBundle& bundle, const fs::path& place, Case& spec);

/// The part of `open_bundle` which reads case.json.
BundledCase read_replay(std::string_view text);

}  // namespace crashrate
