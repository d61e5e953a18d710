#include "snapshot/unwinder.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>

#include "os/files.h"

namespace crashrate {
namespace {

/// The usual 8 MiB of stack, in the smallest of frames.
constexpr std::size_t most_steps = 600'000;
constexpr std::size_t inner_steps = 192;
constexpr std::size_t outer_steps = 64;
/// libdw only hands the id of a process or thread back to its callbacks.
constexpr pid_t any_id = 1;

}  // namespace

struct Unwinder::Callbacks {
  static Unwinder& self(void* argument) { return *static_cast<Unwinder*>(argument); }

  static int find_elf(Dwfl_Module*, void** owner, const char* name, Dwarf_Addr base, char**, Elf** elf) {
    const ProcessImage& image = self(*owner).image_;
    if (image.read(base, SELFMAG) != ELFMAG) return -1;
    if (const auto file = image.file(name); os::is_file(file))
      return open(file.c_str(), O_RDONLY | O_CLOEXEC);
    // The vDSO has no file, and an upgrade may have deleted a library's.
    std::string& copy = self(*owner).copies_.emplace_back();
    for (const auto& part : image.mappings()) {
      if (part.path != name) continue;
      const std::string bytes = image.read(part.start, part.end - part.start);
      if (bytes.empty()) continue;
      copy.resize(std::max(copy.size(), part.offset + bytes.size()));
      copy.replace(part.offset, bytes.size(), bytes);
    }
    *elf = elf_memory(copy.data(), copy.size());
    return -1;
  }

  static int no_debug_file(Dwfl_Module*, void**, const char*, Dwarf_Addr, const char*, const char*, GElf_Word,
                           char**) {
    return -1;
  }

  static pid_t no_next_thread(Dwfl*, void*, void**) { return 0; }

  static bool get_thread(Dwfl*, pid_t, void* argument, void** thread_argument) {
    *thread_argument = argument;
    return true;
  }

  static bool read_memory(Dwfl*, Dwarf_Addr address, Dwarf_Word* result, void* argument) {
    const auto word = self(argument).image_.read_word(address);
    *result = os::without_signature(word.value_or(0));
    return word.has_value();
  }

  static bool set_registers(Dwfl_Thread* thread, void* argument) {
    const os::Registers& registers = self(argument).registers_;
    dwfl_thread_state_register_pc(thread, registers.pc());
    return dwfl_thread_state_registers(thread, 0, os::Registers::in_dwarf, registers.values.data());
  }

  static int add_step(Dwfl_Frame* frame, void* argument) {
    auto& steps = *static_cast<std::vector<Step>*>(argument);
    Step step;
    if (!dwfl_frame_pc(frame, &step.pc, &step.interrupted)) return DWARF_CB_ABORT;
    dwfl_frame_reg(frame, os::Registers::stack_pointer, &step.sp);
    steps.push_back(step);
    return steps.size() < most_steps ? DWARF_CB_OK : DWARF_CB_ABORT;
  }

  static constexpr Dwfl_Callbacks files{.find_elf = find_elf, .find_debuginfo = no_debug_file};
  static constexpr Dwfl_Thread_Callbacks threads{no_next_thread, get_thread, read_memory, set_registers};
};

Unwinder::Unwinder(const ProcessImage& image, Symbols& symbols)
    : image_(image), symbols_(symbols), session_(dwfl_begin(&Callbacks::files)) {
  const auto& mappings = image.mappings();
  for (auto first = mappings.begin(); first != mappings.end();) {
    const auto end =
        std::find_if(first, mappings.end(), [&](const auto& one) { return one.path != first->path; });
    void** owner = nullptr;
    Dwfl_Module* module =
        dwfl_report_module(session_, first->path.c_str(), first->start, std::prev(end)->end);
    if (dwfl_module_info(module, &owner, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr) != nullptr)
      *owner = this;
    first = end;
  }
  dwfl_report_end(session_, nullptr, nullptr);
  dwfl_attach_state(session_, nullptr, any_id, &Callbacks::threads, this);
}

Unwinder::~Unwinder() {
  dwfl_end(session_);
}

std::vector<Unwinder::Step> Unwinder::walk_from(const os::Registers& registers, bool is_executing) {
  registers_ = registers;
  std::vector<Step> steps;
  // A call through a bad pointer leaves nothing to unwind by, so the walk starts from its caller.
  const auto caller = registers.before_call([&](std::uint64_t at) { return image_.read_word(at); });
  const bool is_in_no_file = module_at(registers.pc()) == nullptr;
  // Above a JIT's code, the walk would take whatever lies on the stack for callers.
  if (is_in_no_file && is_executing) return {{registers.pc(), true, 0, registers.sp()}};
  // A vDSO without tables is left by its caller too, since most of its functions have no frame.
  const bool is_in_bare_code = !os::vdso_has_tables && is_in_vdso(registers.pc()) && !is_in_vdso(caller.pc());
  const bool lost = (is_in_no_file || is_in_bare_code) && module_at(caller.pc()) != nullptr;
  if (lost) {
    steps.push_back({registers.pc(), true, 0, registers.sp()});
    registers_ = caller;
    registers_.set_pc(caller.pc() - 1);
  }
  dwfl_getthread_frames(session_, any_id, Callbacks::add_step, &steps);
  if (lost && steps.size() > 1) steps[1] = {caller.pc(), false};
  if (steps.empty()) steps.push_back({registers.pc(), true});
  return steps;
}

/// What libdw finds beyond such a return lacks the very instruction that the signal interrupted.
void Unwinder::walk_past_handlers(std::vector<Step>& steps) {
  constexpr int most_handlers = 64;
  const auto returns_from_handler = [&](const Step& step) {
    return is_in_vdso(step.pc) && os::is_opaque_signal_return(image_.read_word(step.pc).value_or(0));
  };
  for (std::size_t from = 0, left = most_handlers; left > 0; --left) {
    const auto way_back = std::find_if(steps.begin() + from, steps.end(), returns_from_handler);
    if (way_back == steps.end()) return;
    const std::string context = image_.read(way_back->sp + os::context_in_signal_frame, sizeof(ucontext_t));
    steps.erase(way_back + 1, steps.end());
    from = steps.size();
    const auto interrupted =
        os::Registers::from(value_in<mcontext_t>(context, offsetof(ucontext_t, uc_mcontext)));
    std::ranges::copy(walk_from(interrupted, false), std::back_inserter(steps));
  }
}

std::vector<Unwinder::Step> Unwinder::walk(const os::Registers& registers, bool is_executing) {
  std::vector<Step> steps = walk_from(registers, is_executing);
  if (!os::vdso_has_tables) walk_past_handlers(steps);
  if (steps.size() > inner_steps + outer_steps) {
    const std::size_t skipped = steps.size() - inner_steps - outer_steps;
    steps.erase(steps.begin() + inner_steps, steps.end() - outer_steps)->skipped = skipped;
  }
  return steps;
}

bool Unwinder::is_in_vdso(std::uint64_t address) const {
  const char* file =
      dwfl_module_info(module_at(address), nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  return file != nullptr && std::string_view(file) == "[vdso]";
}

Dwfl_Module* Unwinder::module_at(std::uint64_t address) const {
  // libdw also answers for an address in the gap after a module.
  Dwfl_Module* module = dwfl_addrmodule(session_, address);
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  dwfl_module_info(module, nullptr, &start, &end, nullptr, nullptr, nullptr, nullptr);
  return address >= start && address < end ? module : nullptr;
}

std::vector<Frame> Unwinder::describe(std::span<const Step> steps, Variables& build_ids) {
  std::vector<Frame> frames;
  for (const auto& [pc, interrupted, skipped, sp] : steps) {
    if (skipped > 0) frames.push_back({.function = fmt::format("[{} frames left out]", skipped)});
    // A caller's pc is a return address: after a call to abort() it can lie in the next function.
    const std::uint64_t before = interrupted ? 0 : 1;
    Dwarf_Addr base = 0;
    const char* name =
        dwfl_module_info(module_at(pc - before), nullptr, &base, nullptr, nullptr, nullptr, nullptr, nullptr);
    Frame& frame = frames.emplace_back(Frame{name == nullptr ? "" : name, pc - base});
    if (!frame.path.starts_with('/')) continue;
    Symbols::Table& table = tables_[frame.path];
    if (!table) table = symbols_.table_of(image_.file(frame.path));
    auto place = table(frame.offset - before);
    frame.function = std::move(place.function);
    frame.source = std::move(place.source);

    frame.inlined = std::move(place.inlined);
    if (!place.build_id.empty()) build_ids[frame.path] = std::move(place.build_id);
  }
  return frames;
}

}  // namespace crashrate
