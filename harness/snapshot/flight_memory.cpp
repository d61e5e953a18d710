#include "snapshot/flight_memory.h"

#include "base/pattern.h"
#include "explain/flight_record.h"
#include "inspect/elf_file.h"
#include "os/files.h"
#include "snapshot/process_memory.h"
#include "snapshot/python_frames.h"

namespace crashrate {
namespace {

// Where the fields of c10d::FlightRecorder::Entry are, counted from its profiling name. Releases have added
// fields only before and after these.
namespace entry_field {
constexpr std::ptrdiff_t description = -88, group = -56, number = -24, traceback = 32, made = 64,
                         is_between_two = 80, dimensions = 128, types = 176, sizes = 272;
}

struct EntryLayout {
  std::size_t name;  ///< From the entry's start.
  std::size_t size;
};
constexpr std::array<EntryLayout, 3> entry_layouts{{{112, 512}, {104, 504}, {104, 464}}};
constexpr std::uint64_t entries_in_recorder = 48;

/// The address of a variable that torch does not export; 0 if the process has none. The table is large, and
/// each rank has the same.
std::uint64_t address_of(const ProcessImage& image, std::string_view library, const std::string& start,
                         const std::string& end) {
  static std::map<std::string, std::optional<std::uint64_t>> offsets;
  const auto mapping = std::ranges::find_if(
      image.mappings(), [&](const os::proc::Mapping& one) { return one.path.ends_with(library); });
  if (mapping == image.mappings().end()) return 0;
  const fs::path file = image.file(mapping->path);
  const auto [known, is_new] = offsets.try_emplace(os::identity_of(file) + start);
  if (is_new)
    known->second = offset_of_hidden_variable(
        file, [&](std::string_view name) { return name.starts_with(start) && name.ends_with(end); });
  return known->second ? ProcessMemory(image).base_of(mapping->path) + *known->second : 0;
}

/// The process may be changing all this, or have damaged it, so each length is bounded.
class FlightReader {
 public:
  explicit FlightReader(const ProcessImage& image) : image_(image), code_(image, find_python(image)) {}

  /// False if it is not laid out as expected.
  bool add_recorder(std::uint64_t recorder) {
    constexpr std::size_t most_bytes = 256 << 20;
    const std::string bytes = vector_in(image_.read(recorder + entries_in_recorder, 16), 0, most_bytes);
    if (bytes.empty()) return true;
    const auto* layout = std::ranges::find_if(entry_layouts, [&](const EntryLayout& one) {
      return bytes.size() % one.size == 0 && is_entry(bytes, one.name) &&
             is_entry(bytes, bytes.size() - one.size + one.name);
    });
    if (layout == entry_layouts.end()) return false;
    for (std::size_t start = 0; start < bytes.size(); start += layout->size) {
      const std::size_t name = start + layout->name;
      entries_.push_back(
          {.id = value_in<std::int64_t>(bytes, start),
           .name = string_in(bytes, name),
           .group = string_in(bytes, name + entry_field::group),
           .description = string_in(bytes, name + entry_field::description),
           .number = value_in<std::int64_t>(bytes, name + entry_field::number),
           .is_between_two = bytes[name + entry_field::is_between_two] != 0,
           .has_ended = bytes[start + layout->size - 8] != 0,
           .made = std::chrono::nanoseconds(value_in<std::int64_t>(bytes, name + entry_field::made))});
      rests_.push_back(bytes.substr(name, layout->size - layout->name));
    }
    return true;
  }

  FlightRecord finish() {
    return condense(
        entries_,
        [this](std::size_t index) { return FlightDetail{inputs_in(rests_[index]), stack_in(rests_[index])}; },
        unix_now());
  }

 private:
  [[nodiscard]] std::string vector_in(std::string_view bytes, std::size_t at, std::size_t most) const {
    const auto [first, end] = value_in<std::array<std::uint64_t, 2>>(bytes, at);
    return end - first > most ? "" : image_.read(first, end - first);
  }

  /// A short one lies within the object.
  [[nodiscard]] std::string string_in(std::string_view bytes, std::size_t at) const {
    const auto [address, length] = value_in<std::array<std::uint64_t, 2>>(bytes, at);
    return length < 16 ? std::string(bytes.substr(at + 16, length))
                       : image_.read(address, std::min<std::size_t>(length, 256));
  }

  /// Of a c10::SmallVector.
  [[nodiscard]] std::string numbers_at(std::string_view bytes, std::size_t at) const {
    return image_.read(value_in<std::uint64_t>(bytes, at),
                       8 * std::min<std::size_t>(value_in<std::uint32_t>(bytes, at + 8), 4096));
  }

  [[nodiscard]] bool is_entry(std::string_view bytes, std::size_t name) const {
    static const Pattern form("^[a-z]+:[_a-z]");
    const auto is_list = [&](std::size_t at, std::uint32_t least_room) {
      const auto [count, room] = value_in<std::array<std::uint32_t, 2>>(bytes, name + at + 8);
      return count <= room && room >= least_room && room < 1 << 20;
    };
    return form.found_in(string_in(bytes, name)) && is_list(entry_field::dimensions, 4) &&
           is_list(entry_field::sizes, 8);
  }

  [[nodiscard]] std::vector<TensorSize> inputs_in(std::string_view entry) const {
    static const Strings type_names = split(
        "Byte Char Short Int Long Half Float Double ComplexHalf ComplexFloat ComplexDouble Bool QInt8 QUInt8 "
        "QInt32 BFloat16",
        " ");
    const std::string dimensions = numbers_at(entry, entry_field::dimensions);
    const std::string sizes = numbers_at(entry, entry_field::sizes);
    std::vector<TensorSize> inputs;
    std::size_t next = 0;
    for (const unsigned char type : vector_in(entry, entry_field::types, 4096)) {
      auto left = value_in<std::int64_t>(dimensions, 8 * inputs.size());
      TensorSize& tensor =
          inputs.emplace_back(1, type < type_names.size() ? type_names[type] : fmt::format("type {}", type));
      for (; left > 0 && next < sizes.size(); --left, next += 8)
        tensor.elements *= value_in<std::uint64_t>(sizes, next);
    }
    return inputs;
  }

  /// A torch::CapturedTraceback has, after its table of methods, each frame's code and position.
  std::vector<CodePlace> stack_in(std::string_view entry) {
    const auto traceback = value_in<std::uint64_t>(entry, entry_field::traceback);
    const std::string frames = vector_in(image_.read(traceback + 8, 16), 0, 16 << 10);
    std::vector<CodePlace> stack;
    for (std::size_t at = 0; at < frames.size(); at += 16)
      stack.push_back(code_.place(value_in<std::uint64_t>(frames, at), value_in<int>(frames, at + 8)));
    return stack;
  }

  const ProcessImage& image_;
  PythonCode code_;
  std::vector<FlightEntry> entries_;
  Strings rests_;  ///< The bytes of each, from its name on.
};

}  // namespace

std::optional<std::int64_t> torchs_rank_in(const ProcessImage& image) {
  const auto rank = image.read_word(address_of(image, "/libc10.so", "_ZN3c10L11GLOBAL_RANKE", ""));
  return rank && *rank < most_ranks ? std::optional<std::int64_t>(*rank) : std::nullopt;
}

std::optional<FlightRecord> read_flight(const ProcessImage& image) {
  std::optional<FlightReader> reader;
  for (const char* library : {"/libtorch_cpu.so", "/libtorch_cuda.so"}) {
    const std::uint64_t recorder =
        image.read_word(address_of(image, library, "_ZZN4c10d14FlightRecorder", "instance")).value_or(0);
    if (recorder == 0) continue;
    if (!reader) reader.emplace(image);
    if (!reader->add_recorder(recorder)) return std::nullopt;
  }
  return reader ? std::optional(reader->finish()) : std::nullopt;
}

}  // namespace crashrate
