// A program that is linked to the model of the driver. Its launch of "gather" in `late_step` faults.

#include <alloca.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

extern "C" {
int cuLaunchKernel(const char*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
                   void*, void*);
int cuCtxSynchronize();
}

/// As nvcc writes for each kernel.
void gather(int index) {
  int* parameter = &index;
  cuLaunchKernel("_Z6gatheri", 1, 1, 1, 32, 1, 1, 0, nullptr, static_cast<void*>(&parameter), nullptr);
}

namespace {

void early_step(int step) {
  gather(step);
}

void late_step(int step) {
  gather(step == 70 ? -1 : step);  // It faults here.
}

/// Its frame has another size each time.
void through_alloca(int step, void (*work)(int)) {
  std::memset(alloca(16 + (64 * (step % 5))), 0, 1);
  work(step);
}

}  // namespace

/// It is also called as a library, with no arguments at all.
int main(int count, char** /*words*/) {
  // The recorder stands in front of dlsym, and must not become the one who asks.
  if (count == 1 && dlsym(RTLD_NEXT, "dlsym") != reinterpret_cast<void*>(dlsym)) return 2;
  for (int step = 0; step < 100; ++step) {
    through_alloca(step, early_step);
    through_alloca(step, late_step);
  }
  std::printf("CUDA error: %d\n", cuCtxSynchronize());
  return 1;
}
