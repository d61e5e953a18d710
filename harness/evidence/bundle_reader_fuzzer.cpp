// For libFuzzer; ci/fuzz builds and runs it. Each input is tried as a whole bundle, and as its case.json,
// which the checksums would otherwise keep a fuzzer away from.

#include "evidence/bundle_reader.h"
#include "os/files.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const crashrate::os::TemporaryFolder folder;
  const std::string_view bytes(data, size);
  try {
    if (bytes.starts_with("{")) {
      crashrate::read_replay(bytes);
    } else {
      crashrate::os::write_file(folder.path() / "input.zip", bytes);
      crashrate::open_bundle(folder.path() / "input.zip");
    }
  } catch (const crashrate::InputError&) {
    return 0;
  }
  return 0;
}
