#include "snapshot/python_layout.h"

#include <bit>

#include "inspect/elf_file.h"
#include "snapshot/process_memory.h"

namespace crashrate {
namespace {

/// Since 3.13 the runtime begins with a table of offsets for debuggers, and the rows say where in that table
/// each offset is.
constexpr int has_table_since = 13;

struct Release {
  int minor;
  PythonLayout::Offsets at;
  std::uint64_t shared_keys;
};

// From offsetof, with each release's own headers.
constexpr std::array<Release, 9> releases{{
    {7, {24, 0, 8, 1280, 1272, 8, 176, 24, 24, 32, 104, 360, 0, 96, 104, 112, 36}, 856},
    {8, {32, 0, 8, 1168, 1160, 8, 176, 24, 24, 32, 104, 360, 0, 104, 112, 120, 40}, 872},
    {9, {32, 0, 8, 368, 360, 8, 176, 24, 24, 32, 104, 360, 0, 104, 112, 120, 40}, 864},
    {10, {32, 0, 8, 368, 360, 8, 176, 24, 24, 32, 96, 352, 0, 104, 112, 120, 40}, 872},
    {11, {40, 0, 16, 376, 368, 8, 152, 56, 48, 32, 56, 72, 69, 112, 120, 136, 72, 184}, 872},
    {12, {40, 0, 72, 1056, 1048, 8, 136, 56, 8, 0, 56, 72, 70, 112, 120, 136, 68, 192}, 880},
    {13, {40, 64, 72, 136, 144, 168, 192, 184, 232, 240, 248, 256, 264, 280, 288, 304, 312, 344}, 880},
    {14,
     {40, 64, 72, 144, 152, 192, 216, 208, 256, 264, 272, 280, 288, 320, 328, 344, 352, 384, 304, 392},
     880},
    {15,
     {40, 64, 72, 144, 152, 192, 240, 208, 320, 328, 336, 344, 352, 384, 392, 408, 416, 448, 368, 456},
     888},
}};

/// Before 3.11 no variable holds the version, but each release exports one that those before it lack.
int minor_version(const ProcessImage& image, const fs::path& file, std::uint64_t base) {
  if (const auto version = offset_of_variable(file, "Py_Version"))
    return static_cast<int>((image.read_word(base + *version).value_or(0) >> 16) & 0xff);
  if (offset_of_variable(file, "PyExc_EncodingWarning")) return 10;
  if (offset_of_variable(file, "PyCMethod_Type")) return 9;
  return offset_of_variable(file, "PyPickleBuffer_Type") ? 8 : 7;
}

void look_up_in_table(const ProcessImage& image, PythonLayout& layout) {
  constexpr std::uint64_t free_threaded_flag = 16;
  auto offsets = std::bit_cast<std::array<std::uint64_t, sizeof layout.at / 8>>(layout.at);
  for (auto& offset : offsets)
    offset = offset == 0 ? 0 : image.read_word(layout.runtime + offset).value_or(0);
  layout.at = std::bit_cast<PythonLayout::Offsets>(offsets);
  layout.is_free_threaded = image.read_word(layout.runtime + free_threaded_flag) == 1;
}

}  // namespace

std::optional<PythonLayout> find_python(const ProcessImage& image) {
  for (const auto& path : image.python_files()) {
    const fs::path file = image.file(path);
    const auto runtime = offset_of_variable(file, "_PyRuntime");
    if (!runtime) continue;
    const std::uint64_t base = ProcessMemory(image).base_of(path);
    PythonLayout layout{minor_version(image, file, base), base + *runtime};
    const auto* release = std::ranges::find(releases, layout.minor, &Release::minor);
    if (release == releases.end()) return layout;
    layout.at = release->at;
    if (layout.minor >= has_table_since) look_up_in_table(image, layout);
    layout.shared_keys = release->shared_keys + layout.head() - 16;
    return layout;
  }
  return std::nullopt;
}

}  // namespace crashrate
