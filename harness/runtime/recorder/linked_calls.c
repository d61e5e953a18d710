// Gets the recorder called by a program or library that is linked to the driver. It writes the wrappers'
// addresses where the loader has put the driver's.

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "recorder.h"

// NOLINTBEGIN(performance-no-int-to-ptr)
enum { most_linked_files = 4096 };

struct LinkedFile {
  char path[1024];
  uintptr_t base;
  const Elf64_Dyn* dynamic;
  uintptr_t fixed_start, fixed_end;  ///< What the loader has made read-only.
};

static bool has_started, is_wrapping;
static struct Changes {
  uint64_t loads, unloads;
} changes_seen;
static const Elf64_Dyn* wrapped[most_linked_files];
static int wrapped_count;

static uintptr_t number_in(const struct LinkedFile* file, Elf64_Sxword tag) {
  const Elf64_Dyn* entry = file->dynamic;
  while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
  return entry->d_tag == DT_NULL ? 0 : entry->d_un.d_val;
}

/// The loader has added the base to it, unless the table is read-only.
static const void* table_in(const struct LinkedFile* file, Elf64_Sxword tag) {
  const uintptr_t address = number_in(file, tag);
  return (const void*)(address < file->base ? address + file->base : address);
}

static bool is_new_and_linked(const struct LinkedFile* file) {
  bool is_linked = false;
  for (const Elf64_Dyn* entry = file->dynamic; entry != NULL && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_NEEDED)
      is_linked |= strcmp((const char*)table_in(file, DT_STRTAB) + entry->d_un.d_val, "libcuda.so.1") == 0;
  }
  for (int index = 0; is_linked && index < wrapped_count; ++index)
    is_linked = wrapped[index] != file->dynamic;
  return is_linked;
}

static int find_linked_file(struct dl_phdr_info* loaded, __attribute__((unused)) size_t size, void* found) {
  struct LinkedFile* file = found;
  file->base = loaded->dlpi_addr;
  file->dynamic = NULL;
  file->fixed_start = file->fixed_end = 0;
  for (const Elf64_Phdr* part = loaded->dlpi_phdr; part < loaded->dlpi_phdr + loaded->dlpi_phnum; ++part) {
    if (part->p_type == PT_DYNAMIC) file->dynamic = (const Elf64_Dyn*)(file->base + part->p_vaddr);
    if (part->p_type != PT_GNU_RELRO) continue;
    file->fixed_start = file->base + part->p_vaddr;
    file->fixed_end = file->fixed_start + part->p_memsz;
  }
  if (!is_new_and_linked(file)) return 0;
  snprintf(file->path, sizeof file->path, "%s", loaded->dlpi_name);
  return 1;
}

static void wrap_slots(const struct LinkedFile* file, Elf64_Sxword table, Elf64_Sxword size) {
  const uintptr_t page_size = getpagesize();
  const Elf64_Rela* slots = table_in(file, table);
  const Elf64_Sym* symbols = table_in(file, DT_SYMTAB);
  const char* names = table_in(file, DT_STRTAB);
  for (size_t index = 0, count = number_in(file, size) / sizeof *slots; index < count; ++index) {
    const Elf64_Sym* symbol = &symbols[ELF64_R_SYM(slots[index].r_info)];
    void* wrapper = symbol->st_shndx == SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC
                        ? wrapper_of(names + symbol->st_name)
                        : NULL;
    void** slot = (void**)(file->base + slots[index].r_offset);
    if (wrapper == NULL || *slot == NULL) continue;
    const uintptr_t page = (uintptr_t)slot / page_size * page_size;
    const bool is_fixed = page + page_size > file->fixed_start && page + page_size <= file->fixed_end;
    if (mprotect((void*)page, page_size, PROT_READ | PROT_WRITE) != 0) continue;
    __atomic_store_n(slot, wrapper, __ATOMIC_RELAXED);
    if (is_fixed) mprotect((void*)page, page_size, PROT_READ);
  }
}

static int count_changes(struct dl_phdr_info* loaded, __attribute__((unused)) size_t size, void* changes) {
  *(struct Changes*)changes = (struct Changes){loaded->dlpi_adds, loaded->dlpi_subs};
  return 1;
}

__attribute__((noinline)) void wrap_new_libraries(void) {
  struct Changes changes = {0};
  if (!has_started || __atomic_exchange_n(&is_wrapping, true, __ATOMIC_ACQUIRE)) return;
  const int saved_errno = errno;
  dl_iterate_phdr(count_changes, &changes);
  // Another library may have taken the place of one that was unloaded. To wrap one twice does no harm.
  if (changes.unloads != changes_seen.unloads) wrapped_count = 0;
  struct LinkedFile file;
  while (changes.loads != changes_seen.loads && wrapped_count < most_linked_files &&
         dl_iterate_phdr(find_linked_file, &file) != 0) {
    wrapped[wrapped_count++] = file.dynamic;
    // This waits for a thread that is still loading it, and keeps it loaded for now.
    void* library = dlopen(file.path[0] == '\0' ? NULL : file.path, RTLD_LAZY | RTLD_NOLOAD);
    struct link_map* opened = NULL;
    if (library == NULL) continue;
    if (dlinfo(library, RTLD_DI_LINKMAP, (void*)&opened) == 0 && opened->l_ld == file.dynamic) {
      wrap_slots(&file, DT_JMPREL, DT_PLTRELSZ);
      wrap_slots(&file, DT_RELA, DT_RELASZ);
    }
    dlclose(library);
  }
  changes_seen = changes;
  errno = saved_errno;
  __atomic_store_n(&is_wrapping, false, __ATOMIC_RELEASE);
}

/// A sanitizer calls dlsym before the C library is ready.
__attribute__((constructor)) static void wrap_first_libraries(void) {
  has_started = true;
  wrap_new_libraries();
}
// NOLINTEND(performance-no-int-to-ptr)
