// A model of the driver's streams and memory, with no chance in it. Work runs as it is given, unless a
// function of the host's is ahead of it in its stream. Then it runs only once something waits for it.
//
// A kernel has two parameters, and sets the first float at one to twice that at the other.

#include <sys/mman.h>

#include <cstdint>
#include <cstring>
#include <deque>
#include <functional>
#include <map>

namespace {

using Handle = std::uintptr_t;

struct Queue {
  std::deque<std::function<void()>> held;
  std::uint64_t given = 0;

  void run_until(std::uint64_t count) {
    while (given - held.size() < count) {
      const auto work = held.front();
      held.pop_front();
      work();
    }
  }
};

struct Model {
  std::map<Handle, Queue> streams;
  std::map<Handle, std::pair<Queue*, std::uint64_t>> events;
  std::map<Handle, unsigned> pages;  ///< Each allocation is one page, with its type of memory.
};

Model& model() {
  static Model one;
  return one;
}

Queue& queue_of(Handle stream) {
  return model().streams[stream == 0 ? 1 : stream];
}

int give(Handle stream, std::function<void()> work, bool holds_back = false) {
  Queue& queue = queue_of(stream);
  const bool is_idle = queue.held.empty();
  queue.held.push_back(std::move(work));
  ++queue.given;
  if (is_idle && !holds_back) queue.run_until(queue.given);
  return 0;
}

int allocate_page(void** memory, unsigned type) {
  *memory = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  model().pages[reinterpret_cast<Handle>(*memory) / 4096] = type;
  return 0;
}

}  // namespace

extern "C" {

int cuMemAlloc_v2(void** memory, std::size_t /*bytes*/) {
  return allocate_page(memory, 2);
}

int cuMemAllocHost_v2(void** memory, std::size_t /*bytes*/) {
  return allocate_page(memory, 1);
}

int cuPointerGetAttribute(unsigned* type, int /*which*/, Handle address) {
  if (!model().pages.contains(address / 4096)) return 1;
  *type = model().pages[address / 4096];
  return 0;
}

int cuFuncGetName(const char** name, const char* kernel) {
  *name = kernel;
  return 0;
}

int cuFuncGetParamInfo(const char* /*kernel*/, std::size_t index, std::size_t* offset, std::size_t* size) {
  *offset = index * sizeof(void*);
  *size = sizeof(void*);
  return index < 2 ? 0 : 1;
}

int cuLaunchKernel(const char* /*kernel*/, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   unsigned, Handle stream, float*** parameters, void* /*extra*/) {
  return give(stream, [to = *parameters[0], from = *parameters[1]] { *to = 2 * *from; });
}

int cuLaunchHostFunc(Handle stream, void (*function)(void*), void* data) {
  return give(stream, [=] { function(data); }, true);
}

int cuMemcpyAsync(void* to, const void* from, std::size_t bytes, Handle stream) {
  return give(stream, [=] { std::memcpy(to, from, bytes); });
}

int cuMemsetD8Async(void* to, unsigned char byte, std::size_t bytes, Handle stream) {
  return give(stream, [=] { std::memset(to, byte, bytes); });
}

int cuMemsetD32_v2(unsigned* memory, unsigned value, std::size_t /*count*/) {
  *memory = value;
  return 0;
}

int cuMemcpyDtoH_v2(void* to, const void* from, std::size_t bytes) {
  std::memcpy(to, from, bytes);
  return 0;
}

int cuMemcpyHtoD_v2(void* to, const void* from, std::size_t bytes) {
  std::memcpy(to, from, bytes);
  return 0;
}

int cuStreamGetFlags(Handle /*stream*/, unsigned* flags) {
  *flags = 1;  // It does not wait for the default one.
  return 0;
}

int cuEventRecord(Handle event, Handle stream) {
  model().events[event] = {&queue_of(stream), queue_of(stream).given};
  return 0;
}

int cuStreamWaitEvent(Handle stream, Handle event, unsigned /*flags*/) {
  const auto set = model().events.at(event);
  return give(stream, [=] { set.first->run_until(set.second); });
}

int cuStreamSynchronize(Handle stream) {
  queue_of(stream).run_until(queue_of(stream).given);
  return 0;
}

int cuCtxSynchronize() {
  for (auto& [handle, queue] : model().streams) queue.run_until(queue.given);
  return 0;
}
}
