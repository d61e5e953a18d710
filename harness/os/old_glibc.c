// What Debian 12's static libraries call, and glibc 2.28 lacks. Only ci/link-for-glibc-2.28 adds this.

#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>

// False is always safe: it only makes libstdc++ count references atomically.
char __libc_single_threaded = 0;

void arc4random_buf(void* buffer, size_t size) {
  for (size_t done = 0; done < size; ++done) {
    if (getrandom((char*)buffer + done, 1, 0) != 1) abort();
  }
}

uint32_t arc4random(void) {
  uint32_t value = 0;
  arc4random_buf(&value, sizeof value);
  return value;
}
