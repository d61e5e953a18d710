// Ties a launch in torch's backward pass to its forward. The thread that runs that pass has no frames of the
// user's. But torch numbers each step as the forward pass makes it, and says which one a thread is running.

#include <dlfcn.h>
#include <errno.h>

#include "recorder.h"

#define NUMBERING "_ZN2at15sequence_number17get_and_incrementEv"
#define WITNESS "_ZN5torch8autograd4impl20set_grad_accumulatorERKN2at6TensorE"

enum { forward_slots = 1 << 16 };

/// What torch returns is a smart pointer. This is too long for registers, so it is returned in the same way.
struct HeldNode {
  uint64_t* node;
  uint64_t* shared_counts;
  uint64_t unused;
};

static uint64_t (*next_number)(void);
static struct HeldNode (*current_node)(void);
static bool is_shared;  ///< By std::shared_ptr. Later releases keep the count in the node.

static struct Forward {
  uint64_t number;
  const void* thread;
  RingText stack;
} forwards[forward_slots];

/// Python loads torch with local scope, where only its own libraries can see it.
static void find_torch(const void* caller) {
  Dl_info file;
  void* torch = RTLD_NEXT;
  if (find_symbol(torch, NUMBERING) == NULL) torch = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (torch == NULL && dladdr(caller, &file) != 0) torch = dlopen(file.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  // The name of this function has the type of the pointer. With any other type, nodes are left alone.
  is_shared = find_symbol(torch, WITNESS "St8weak_ptrINS0_4NodeEE") != NULL;
  if (is_shared ||
      find_symbol(torch,
                  WITNESS "N3c1018weak_intrusive_ptrINS0_4NodeENS6_6detail34intrusive_target_default_null_"
                          "typeIS8_EEEE") != NULL)
    *(void**)&current_node = find_symbol(torch, "_ZN5torch8autograd16get_current_nodeEv");
  *(void**)&next_number = find_symbol(torch, NUMBERING);
  dlerror();
}

EXPORTED uint64_t number_node(void) __asm__(NUMBERING);

uint64_t number_node(void) {
  static THREAD_LOCAL char thread;
  const int saved_errno = errno;
  if (next_number == NULL) find_torch(__builtin_return_address(0));
  const uint64_t number = next_number();
  if (ring != NULL && ring->error == 0 && current_node != NULL) {
    struct Forward* slot = &forwards[number % forward_slots];
    struct Forward made = {number, &thread, calling_stack()};
    // Each thread counts for itself, so a number that two have used stands for neither.
    if (slot->thread != NULL && slot->number == number && slot->stack != made.stack) made.stack = 0;
    *slot = made;
  }
  errno = saved_errno;
  return number;
}

void add_backward_step(struct RingEntry* entry) {
  if (current_node == NULL) return;
  const struct HeldNode held = current_node();
  if (held.node == NULL) return;
  // The number is a node's first field after those of its base. Before its table of methods is its type.
  const uint64_t number = held.node[is_shared ? 3 : 2];
  entry->node = constant_text((*(const char* const* const* const*)held.node)[-1][1]);
  const struct Forward* made = &forwards[number % forward_slots];
  entry->forward = made->number == number ? made->stack : 0;
  // The engine holds the node too, so this is never the last reference.
  __atomic_fetch_sub((uint32_t*)((is_shared ? held.shared_counts : held.node) + 1), 1, __ATOMIC_ACQ_REL);
}
