// Usage: preload_host LIBRARY... -- MODULE [ARGUMENT...]
//
// Loads the libraries in order and with local scope, as Python loads extensions, and then calls `main` in a
// repro that was built with -shared -fPIC. It is C so that it brings no libstdc++ of its own.

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void* or_exit(void* result) {
  if (result == NULL) {
    (void)fprintf(stderr, "error: %s\n", dlerror());
    exit(1);
  }
  return result;
}

int main(int argc, char** argv) {
  int separator = 1;
  while (separator < argc && strcmp(argv[separator], "--") != 0) ++separator;
  if (separator + 1 >= argc) {
    (void)fprintf(stderr, "usage: %s LIBRARY... -- MODULE [ARGUMENT...]\n", argv[0]);
    return 2;
  }
  for (int i = 1; i < separator; ++i) or_exit(dlopen(argv[i], RTLD_NOW | RTLD_LOCAL));

  // Lazy binding is what the repro would get as a program.
  void* module = or_exit(dlopen(argv[separator + 1], RTLD_LAZY | RTLD_LOCAL));
  int (*repro_main)(int, char**) = NULL;
  *(void**)&repro_main = or_exit(dlsym(module, "main"));
  return repro_main(argc - separator - 1, argv + separator + 1);
}
