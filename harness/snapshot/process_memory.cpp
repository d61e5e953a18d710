#include "snapshot/process_memory.h"

#include <boost/core/demangle.hpp>
#include <set>

#include "base/pattern.h"
#include "explain/frames.h"
#include "inspect/elf_file.h"
#include "os/files.h"

namespace crashrate {
namespace {

constexpr std::size_t most_variables = 10000;

std::string text_at(const ProcessImage& image, std::uint64_t address) {
  const std::string bytes = image.read(address, 4096);
  return bytes.substr(0, bytes.find('\0'));
}

bool is_allocator_symbol(std::string_view name) {
  return name == "_Znwm" || name == "_ZdlPv" || name == "_ZdlPvm" || name == "malloc" || name == "free";
}

}  // namespace

const os::proc::Mapping* ProcessMemory::mapping_at(std::uint64_t address) const {
  const auto found = std::ranges::upper_bound(image_.mappings(), address, {}, &os::proc::Mapping::end);
  return found != image_.mappings().end() && found->start <= address ? &*found : nullptr;
}

std::uint64_t ProcessMemory::base_of(const std::string& path) const {
  const auto first = std::ranges::find(image_.mappings(), path, &os::proc::Mapping::path);
  return first == image_.mappings().end() ? 0 : first->start;
}

/// A program that uses one of libc's variables may hold it itself, and libc's own is then unused.
std::uint64_t ProcessMemory::libc_pointer(const std::string& name) const {
  static const Pattern libc(R"(/(libc|ld)[-.][^/]*so[.0-9]*$)");
  Strings holders{image_.program()};
  for (const auto& mapping : image_.mappings()) {
    if (mapping.is_code && libc.found_in(mapping.path)) holders.push_back(mapping.path);
  }
  for (const auto& path : holders) {
    if (const auto offset = offset_of_variable(image_.file(path), name))
      return image_.read_word(base_of(path) + *offset).value_or(0);
  }
  return 0;
}

std::string ProcessMemory::abort_message() const {
  // The text follows a 32-bit size.
  const std::uint64_t record = libc_pointer("__abort_msg");
  return record == 0 ? "" : std::string(trim(text_at(image_, record + 4)));
}

/// The runtime's frames point to the exception's record, whose layout the Itanium ABI fixes.
std::string ProcessMemory::uncaught_exception(std::uint64_t stack) const {
  constexpr std::uint64_t gnu_mark = 0x474e5543432b2b00;
  constexpr std::uint64_t type_before_mark = 80;
  constexpr std::uint64_t object_after_mark = 32;
  constexpr std::uint64_t runtimes_frames = 16384;
  const auto word = [&](std::uint64_t address) { return image_.read_word(address).value_or(0); };
  for (std::uint64_t at = stack; at < stack + runtimes_frames; at += sizeof at) {
    if (word(word(at)) != gnu_mark) continue;
    const std::string type =
        boost::core::demangle(text_at(image_, word(word(word(at) - type_before_mark) + 8)).c_str());
    // The standard exceptions, and most others, begin with their text.
    const std::string text = text_at(image_, word(word(at) + object_after_mark + 8));
    return fmt::format("terminate called after throwing an instance of '{}'\n{}", type,
                       text.empty() || printable(text) != text ? "" : "  what():  " + text + "\n");
  }
  return "";
}

std::string ProcessMemory::variable(const std::string& name) const {
  const std::uint64_t table = libc_pointer("__environ");
  const std::string start = name + "=";
  for (std::size_t index = 0; index < most_variables; ++index) {
    const std::uint64_t entry = image_.read_word(table + (index * sizeof entry)).value_or(0);
    if (entry == 0) break;
    if (image_.read(entry, start.size()) == start) return text_at(image_, entry + start.size());
  }
  return "";
}

/// The stack begins with the number of words, and then has two lists that each end with a null.
std::pair<Strings, Variables> ProcessMemory::first_arguments() const {
  std::uint64_t slot = libc_pointer("__libc_stack_end");
  const auto next_list = [&] {
    Strings texts;
    while (const std::uint64_t text =
               texts.size() < most_variables ? image_.read_word(slot += 8).value_or(0) : 0)
      texts.push_back(text_at(image_, text));
    return texts;
  };
  const auto count = image_.read_word(slot);
  const Strings words = next_list();
  if (count != words.size()) return {};
  return {words, os::parse_variables(join(next_list(), std::string(1, '\0')) + '\0')};
}

std::optional<MappedFile> ProcessMemory::file_at(std::uint64_t address) const {
  const auto* mapping = mapping_at(address);
  if (mapping == nullptr) return std::nullopt;
  const fs::path file = image_.file(mapping->path);
  std::error_code error;
  if (!os::is_file(file)) return std::nullopt;
  const auto room = space(file, error);
  return MappedFile{mapping->path, static_cast<std::int64_t>(address - mapping->start + mapping->offset),
                    static_cast<std::int64_t>(file_size(file, error)),
                    room.capacity > 0 && room.available == 0};
}

/// Empty until the slot's first call, when it still leads to a stub in the caller.
std::string ProcessMemory::provider_of(const std::string& symbol, const std::string& caller,
                                       std::uint64_t slot) const {
  const std::uint64_t target = image_.read_word(base_of(caller) + slot).value_or(0);
  const auto* mapping = mapping_at(target);
  if (mapping == nullptr) return "";
  const std::string& file = mapping->path;
  if (file != caller && file != image_.program()) return file;
  const auto is_target = [&](const DynamicSymbol& one) {
    return one.defined && one.name == symbol && base_of(file) + one.offset == target;
  };
  if (std::ranges::any_of(read_dynamic_symbols(image_.file(file)), is_target)) return file;
  if (file == caller) return "";
  // Where a program at a fixed address points to a function, every library calls it through the program's
  // stub.
  const auto slots =
      read_symbol_slots(image_.file(file), [&](std::string_view name) { return name == symbol; });
  return slots.empty() ? "" : provider_of(symbol, file, slots.begin()->second);
}

std::vector<Binding> ProcessMemory::allocators_of(std::span<const Frame> frames) const {
  Strings callers;
  for (const auto& frame : frames) {
    if (frame.path.starts_with('/') && !contains(callers, frame.path)) callers.push_back(frame.path);
  }
  std::vector<Binding> bindings;
  for (const auto& caller : callers) {
    for (const auto& [symbol, slot] : read_symbol_slots(image_.file(caller), is_allocator_symbol)) {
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
  for (const auto& symbol : read_dynamic_symbols(image_.file(library))) {
    if ((symbol.name.starts_with("_ZN" + scope) || symbol.name.starts_with("_ZNK" + scope)) &&
        could_clash(symbol))
      own.insert(symbol.name);
  }
  const std::uint64_t base = base_of(library);
  for (const auto& [symbol, slot] :
       read_symbol_slots(image_.file(library), [&](std::string_view one) { return own.contains(one); })) {
    const auto* target = mapping_at(image_.read_word(base + slot).value_or(0));
    if (target != nullptr && target->is_code && target->path != library && target->path != image_.program())
      return Binding{library, symbol, target->path};
  }
  return std::nullopt;
}

}  // namespace crashrate
