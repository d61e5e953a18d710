// A library that says where it was loaded from.

#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>

extern "C" int announce_marker() {
  return 1;
}

namespace {

[[gnu::constructor]] void announce() {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(announce), &info);
  dprintf(STDOUT_FILENO, "loaded %s\n", info.dli_fname);
}

}  // namespace
