#include "inspect/process_memory.h"

#include <fstream>
#include <set>

#include "base/pattern.h"
#include "explain/frames.h"
#include "inspect/elf_file.h"
#include "os/files.h"
#include "os/ptrace.h"

namespace crashrate {
namespace {

namespace fs = std::filesystem;

std::string text_at(pid_t tid, std::uint64_t address) {
  const std::string bytes = os::ptrace::read_bytes(tid, address, 4096);
  return bytes.substr(0, bytes.find('\0'));
}

bool is_allocator_symbol(std::string_view name) {
  return name == "_Znwm" || name == "_ZdlPv" || name == "_ZdlPvm" || name == "malloc" || name == "free";
}

}  // namespace

const os::proc::Mapping* ProcessMemory::mapping_at(std::uint64_t address) const {
  const auto found = std::ranges::upper_bound(mappings_, address, {}, &os::proc::Mapping::end);
  return found != mappings_.end() && found->start <= address ? &*found : nullptr;
}

std::uint64_t ProcessMemory::base_of(const std::string& path) const {
  const auto first = std::ranges::find(mappings_, path, &os::proc::Mapping::path);
  return first == mappings_.end() ? 0 : first->start;
}

fs::path ProcessMemory::readable(const std::string& path) const {
  return os::proc::file(tid_, "root").string() + path;
}

std::string ProcessMemory::program() const {
  std::error_code ignored;
  return read_symlink(os::proc::file(tid_, "exe"), ignored);
}

/// A program that uses one of libc's variables may hold it itself, and libc's own is then unused.
std::uint64_t ProcessMemory::libc_pointer(const std::string& name) const {
  static const Pattern libc(R"(/libc[-.][^/]*so[.0-9]*$)");
  Words holders{program()};
  for (const auto& mapping : mappings_) {
    if (mapping.is_code && contains(mapping.path, "/libc") && libc.found_in(mapping.path))
      holders.push_back(mapping.path);
  }
  for (const auto& path : holders) {
    if (const auto offset = offset_of_variable(readable(path), name))
      return os::ptrace::read_word(tid_, base_of(path) + *offset).value_or(0);
  }
  return 0;
}

std::string ProcessMemory::abort_message() const {
  // The text follows a 32-bit size.
  const std::uint64_t record = libc_pointer("__abort_msg");
  return record == 0 ? "" : std::string(trim(text_at(tid_, record + 4)));
}

std::string ProcessMemory::captured_output() const {
  constexpr std::streamoff most = 32768;
  std::string text;
  for (const char* name : {"fd/1", "fd/2"}) {
    // A file with a name may be a log that earlier trials have written to.
    const fs::path file = os::proc::file(tid_, name);
    std::error_code ignored;
    if (!os::is_file(file) || hard_link_count(file, ignored) != 0) continue;
    std::ifstream stream(file, std::ios::ate);
    stream.seekg(std::max<std::streamoff>(0, stream.tellg() - most));
    std::string end(most, '\0');
    end.resize(stream.read(end.data(), most).gcount());
    if (end != text) text += end;
  }
  return text;
}

std::string ProcessMemory::variable(const std::string& name) const {
  constexpr std::size_t most_variables = 10000;
  const std::uint64_t table = libc_pointer("__environ");
  const std::string start = name + "=";
  for (std::size_t index = 0; index < most_variables; ++index) {
    const std::uint64_t entry = os::ptrace::read_word(tid_, table + (index * sizeof entry)).value_or(0);
    if (entry == 0) break;
    if (os::ptrace::read_bytes(tid_, entry, start.size()) == start)
      return text_at(tid_, entry + start.size());
  }
  return "";
}

std::optional<MappedFile> ProcessMemory::file_at(std::uint64_t address) const {
  const auto* mapping = mapping_at(address);
  if (mapping == nullptr) return std::nullopt;
  fs::path file = readable(mapping->path);
  std::error_code error;
  // A file that has been deleted can be reached only through a descriptor.
  for (const auto& link :
       os::is_file(file) ? std::vector<fs::path>{} : os::glob(os::proc::file(tid_, "fd"), "*")) {
    if (read_symlink(link, error) == mapping->path) file = link;
  }
  if (!os::is_file(file)) return std::nullopt;
  const auto room = space(file, error);
  return MappedFile{mapping->path, static_cast<std::int64_t>(address - mapping->start + mapping->offset),
                    static_cast<std::int64_t>(file_size(file, error)),
                    room.capacity > 0 && room.available == 0};
}

/// Empty until the slot's first call, when it still leads to a stub in the caller.
std::string ProcessMemory::provider_of(const std::string& symbol, const std::string& caller,
                                       std::uint64_t slot) const {
  const std::uint64_t target = os::ptrace::read_word(tid_, base_of(caller) + slot).value_or(0);
  const auto* mapping = mapping_at(target);
  if (mapping == nullptr) return "";
  const std::string& file = mapping->path;
  if (file != caller && file != program()) return file;
  const auto is_target = [&](const DynamicSymbol& one) {
    return one.defined && one.name == symbol && base_of(file) + one.offset == target;
  };
  if (std::ranges::any_of(read_dynamic_symbols(readable(file)), is_target)) return file;
  if (file == caller) return "";
  // Where a program at a fixed address points to a function, every library calls it through the program's
  // stub.
  const auto slots = read_symbol_slots(readable(file), [&](std::string_view name) { return name == symbol; });
  return slots.empty() ? "" : provider_of(symbol, file, slots.begin()->second);
}

std::vector<Binding> ProcessMemory::allocators_of(std::span<const Frame> frames) const {
  Words callers;
  for (const auto& frame : frames) {
    if (frame.path.starts_with('/') && std::ranges::count(callers, frame.path) == 0)
      callers.push_back(frame.path);
  }
  std::vector<Binding> bindings;
  for (const auto& caller : callers) {
    for (const auto& [symbol, slot] : read_symbol_slots(readable(caller), is_allocator_symbol)) {
      if (const std::string provider = provider_of(symbol, caller, slot); !provider.empty())
        bindings.push_back({caller, symbol, provider});
    }
  }
  return bindings;
}

std::optional<Binding> ProcessMemory::diverted_function(std::span<const Frame> frames) const {
  const auto top = std::ranges::find_if_not(frames, is_runtime);
  if (top == frames.end()) return std::nullopt;
  const std::string& library = top->path;
  const auto caller =
      std::find_if(top, frames.end(), [&](const Frame& frame) { return frame.path != library; });
  if (caller == frames.end() || !is_loader(*caller)) return std::nullopt;
  const std::string name = plain_name(top->function);
  const std::size_t length = name.find("::");
  if (length == std::string::npos) return std::nullopt;

  const std::string scope = std::to_string(length) + name.substr(0, length);
  std::set<std::string, std::less<>> own;
  for (const auto& symbol : read_dynamic_symbols(readable(library))) {
    if ((symbol.name.starts_with("_ZN" + scope) || symbol.name.starts_with("_ZNK" + scope)) &&
        could_clash(symbol))
      own.insert(symbol.name);
  }
  const std::uint64_t base = base_of(library);
  for (const auto& [symbol, slot] :
       read_symbol_slots(readable(library), [&](std::string_view one) { return own.contains(one); })) {
    const auto* target = mapping_at(os::ptrace::read_word(tid_, base + slot).value_or(0));
    if (target != nullptr && target->is_code && target->path != library && target->path != program())
      return Binding{library, symbol, target->path};
  }
  return std::nullopt;
}

}  // namespace crashrate
