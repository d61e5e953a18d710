// In a study, catches the host as it uses pinned memory that a copy has yet to read or to fill. The driver
// does not see that, so the pages are closed until the copy has ended.

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "recorder.h"

// NOLINTBEGIN(performance-no-int-to-ptr)
enum { most_guards = 1024 };

THREAD_LOCAL bool is_in_driver;

/// One that has been lifted stays, since a fault in its pages may still be on its way.
static struct Guard {
  struct RingUse use;  ///< The copy's.
  uintptr_t start, end;
  uint64_t copy;
  bool is_queued, is_up;
} guards[most_guards];
static bool are_guards_held;
static struct sigaction earlier_handler;

static int protect(const struct Guard* guard, int rights) {
  return mprotect((void*)guard->start, guard->end - guard->start, rights);
}

/// Gives its pages the rights that the guards which are up leave them.
static bool apply(const struct Guard* changed) {
  const bool is_mapped = protect(changed, PROT_READ | PROT_WRITE) == 0;
  for (uint64_t access = ring_reads; access <= ring_writes; ++access) {
    for (const struct Guard* one = guards; one < guards + most_guards; ++one) {
      if (one->is_up && one->use.access == access && one->start < changed->end && changed->start < one->end)
        protect(one, access == ring_reads ? PROT_READ : PROT_NONE);
    }
  }
  return is_mapped;
}

static void lift(void* data) {
  struct Guard* guard = data;
  lock(&are_guards_held);
  guard->is_queued = guard->is_up = false;
  apply(guard);
  unlock(&are_guards_held);
}

static void on_fault(int signal, siginfo_t* fault, void* context) {
  (void)context;
  const int saved_errno = errno;
  const uintptr_t address = (uintptr_t)fault->si_addr;
  struct Guard hit = {.copy = 0};
  const struct Guard* ours = NULL;
  bool may_be_read = false;
  lock(&are_guards_held);
  for (struct Guard* one = guards; one < guards + most_guards; ++one) {
    if (address < one->start || address >= one->end) continue;
    ours = one;
    if (!one->is_up) continue;
    may_be_read |= one->use.access == ring_writes;
    if (address - one->use.address < one->use.size && hit.use.access != ring_writes) hit = *one;
    one->is_up = false;
    apply(one);
  }
  const bool is_ours = ours != NULL && apply(ours);
  unlock(&are_guards_held);
  if (!is_ours) sigaction(signal, &earlier_handler, NULL);  // The fault then comes again.
  uint64_t site = 0;
  // A neighbour's guard also stops the host as it reads what a copy only reads.
  if (hit.copy != 0 && !is_in_driver && (hit.use.access == ring_writes || !may_be_read))
    record_memory(ring_host_access, hit.copy,
                  (struct RingUse){address, 1, may_be_read ? ring_uses : ring_writes}, &site);
  errno = saved_errno;
}

void guard_pinned(struct RingUse use, uintptr_t stream, uint64_t number) {
  static unsigned count;
  const uintptr_t page = sysconf(_SC_PAGESIZE);
  struct sigaction current;
  lock(&are_guards_held);
  if (sigaction(SIGSEGV, NULL, &current) == 0 && current.sa_sigaction != on_fault)
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO},
              &earlier_handler);
  struct Guard* guard = &guards[count % most_guards];
  const bool is_free = !guard->is_queued;
  if (is_free) {
    ++count;
    *guard = (struct Guard){
        use, use.address / page * page, (use.address + use.size + page - 1) / page * page, number, true,
        true};
    apply(guard);
  }
  unlock(&are_guards_held);
  if (is_free && own_calls()->run_in_stream(stream, lift, guard) != 0) lift(guard);
}
// NOLINTEND(performance-no-int-to-ptr)
