// A library that loads the driver by itself, and keeps a function in a variable of the same name, as cuew
// does.

#include <dlfcn.h>

extern "C" {

int (*cuCtxSynchronize)() = nullptr;

int wait_for_gpu() {
  cuCtxSynchronize = reinterpret_cast<int (*)()>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxSynchronize"));
  return cuCtxSynchronize();
}
}
