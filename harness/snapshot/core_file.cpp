#include "snapshot/core_file.h"

#include <gelf.h>
#include <sys/procfs.h>

#include <cstring>

#include "base/error.h"
#include "os/files.h"

namespace crashrate {
namespace {

std::string_view part_of(std::string_view bytes, std::uint64_t at, std::uint64_t size) {
  return at < bytes.size() ? bytes.substr(at, size) : std::string_view();
}

}  // namespace

// libelf refuses the headers and the notes of a file that was cut short, so it only maps the bytes.
CoreFile::CoreFile(const fs::path& file, const std::string& name)
    : file_(os::try_open(file)), elf_(nullptr, elf_end) {
  elf_version(EV_CURRENT);
  elf_.reset(elf_begin(file_.get(), ELF_C_READ_MMAP, nullptr));
  std::size_t length = 0;
  const char* start = elf_rawfile(elf_.get(), &length);
  const std::string_view all(start, length);
  const auto header = value_in<Elf64_Ehdr>(all);
  if (start != nullptr && (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != os::elf_machine))
    throw InputError("{} is a core from another kind of processor; read it on one of those", name);
  size = std::ssize(all);
  std::size_t count = header.e_phnum;
  if (count == PN_XNUM) elf_getphdrnum(elf_.get(), &count);
  for (std::size_t index = 0; index < std::min(count, length / sizeof(Elf64_Phdr)); ++index) {
    const auto part = value_in<Elf64_Phdr>(all, header.e_phoff + (index * sizeof(Elf64_Phdr)));
    std::string_view bytes = part_of(all, part.p_offset, part.p_filesz);
    whole_size = std::max(whole_size, static_cast<std::int64_t>(part.p_offset + part.p_filesz));
    if (part.p_type == PT_LOAD)
      segments_[part.p_vaddr] = {part.p_vaddr, part.p_memsz, (part.p_flags & PF_X) != 0, part.p_filesz,
                                 bytes};
    while (part.p_type == PT_NOTE && !bytes.empty()) {
      const auto note = value_in<Elf64_Nhdr>(bytes);
      const std::uint64_t body = sizeof note + ((note.n_namesz + 3ULL) & ~3ULL);
      const std::string_view content = part_of(bytes, body, note.n_descsz);
      const std::string_view owner = note.n_type == os::thread_pointer_note ? "LINUX" : "CORE";
      if (part_of(bytes, sizeof note, owner.size()) == owner && content.size() == note.n_descsz)
        read_note(note.n_type, content);
      bytes = part_of(bytes, body + ((note.n_descsz + 3ULL) & ~3ULL), bytes.size());
    }
  }
  if (threads.empty())
    throw InputError(
        "{} is damaged, or was cut short before the list of its threads; nothing in it can be read", name);
  if (const Segment* vdso = vdso_ == 0 ? nullptr : segment_at(vdso_))
    files.push_back({vdso->start, vdso->start + vdso->size, 0, true, false, "[vdso]"});
  std::ranges::sort(files, {}, &os::proc::Mapping::start);
}

void CoreFile::read_note(std::uint32_t type, std::string_view bytes) {
  if (type == NT_PRSTATUS) {
    const auto status = value_in<elf_prstatus>(bytes);
    const auto raw = value_in<user_regs_struct>(bytes, offsetof(elf_prstatus, pr_reg));
    if (threads.empty()) signal = status.pr_cursig;
    threads.push_back({.id = status.pr_pid, .registers = os::Registers::from(raw)});
    raw_registers[status.pr_pid] = raw;
  } else if (type == os::thread_pointer_note && !threads.empty()) {
    threads.back().registers.thread_pointer = value_in<std::uint64_t>(bytes);
  } else if (type == NT_PRPSINFO) {
    const auto info = value_in<elf_prpsinfo>(bytes);
    pid = info.pr_pid;
    const std::string_view words(info.pr_psargs, strnlen(info.pr_psargs, sizeof info.pr_psargs));
    if (words.size() + 1 < sizeof info.pr_psargs) command = split(words, " ");
  } else if (type == NT_SIGINFO && threads.size() <= 1) {
    delivery = os::ptrace::delivery_of(value_in<siginfo_t>(bytes));
  } else if (type == NT_FILE) {
    read_files(bytes);
  }
  for (std::size_t at = 0; type == NT_AUXV && at < bytes.size(); at += sizeof(Elf64_auxv_t)) {
    const auto key = value_in<std::uint64_t>(bytes, at);
    if (key == AT_ENTRY) entry = value_in<std::uint64_t>(bytes, at + 8);
    if (key == AT_SYSINFO_EHDR) vdso_ = value_in<std::uint64_t>(bytes, at + 8);
  }
}

/// A count and the size of a page, then a start, an end and a page for each mapping, and then their paths.
void CoreFile::read_files(std::string_view bytes) {
  using Row = std::array<std::uint64_t, 3>;
  const auto count = std::min<std::uint64_t>(value_in<std::uint64_t>(bytes), bytes.size());
  const Strings paths =
      split(part_of(bytes, 16 + (count * sizeof(Row)), bytes.size()), std::string_view("\0", 1));
  for (std::size_t index = 0; index < std::min<std::size_t>(count, paths.size()); ++index) {
    const auto [start, end, page] = value_in<Row>(bytes, 16 + (index * sizeof(Row)));
    if (start < end)
      files.push_back({.start = start,
                       .end = end,
                       .offset = page * value_in<std::uint64_t>(bytes, 8),
                       .path = paths[index]});
  }
}

const CoreFile::Segment* CoreFile::segment_at(std::uint64_t address) const {
  const auto found = segments_.lower_bound(address);
  return found != segments_.end() && address - found->first < found->second.size ? &found->second : nullptr;
}

}  // namespace crashrate
