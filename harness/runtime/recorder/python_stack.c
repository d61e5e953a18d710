// The Python frames of the calling thread. They hold still while it is in a call, so this needs no GIL, and
// calls only functions of Python that neither allocate nor count references.

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "recorder.h"

/// The offsets that Python's interface does not give. A release that is not listed gets native frames.
static const struct Layout {
  int minor;
  int top;                          ///< In a thread's state: its innermost frame, or what holds that...
  int top_within;                   ///< ...at this offset.
  int previous, code, instruction;  ///< In a frame.
} layouts[] = {{8, 24, -1, 24, 32, 104}, {9, 24, -1, 24, 32, 104}, {10, 24, -1, 24, 32, 96},
               {11, 56, 8, 48, 32, 56},  {12, 56, 0, 8, 0, 56},    {13, 72, -1, 8, 0, 56},
               {14, 72, -1, 8, 0, 56},   {15, 72, -1, 8, 0, 56}};
enum { type_in_object = 8, name_in_type = 24, size_in_type = 32, members_in_type = 240 };

struct Member {
  const char* name;
  int type;
  ptrdiff_t offset;
  int flags;
  const char* doc;
};

static struct {
  const struct Layout* layout;
  const char* code_type;
  ptrdiff_t file, function, flags, first_line, lines;  ///< In a code object.
  int (*bytes_of)(const void*, const char**, ptrdiff_t*);
  const char* (*thread_state)(void);
  int (*is_finalizing)(void);
  int (*line_of_frame)(const void*);
  int (*line_at)(const void*, int);
  ptrdiff_t (*length_of)(const void*);
  uint32_t (*letter_at)(const void*, ptrdiff_t);
} python;

static const char* pointer_at(const char* object, ptrdiff_t offset) {
  return *(const char* const*)(object + offset);
}

static ptrdiff_t offset_in_code(const char* name) {
  const struct Member* member = (const struct Member*)pointer_at(python.code_type, members_in_type);
  while (member->name != NULL && strcmp(member->name, name) != 0) ++member;
  return member->offset;
}

#define FIND(field, name) (*(void**)& python.field = find_symbol(RTLD_DEFAULT, name))

static void find_python(void) {
  const char* (*version)(void) = NULL;
  *(void**)&version = find_symbol(RTLD_DEFAULT, "Py_GetVersion");
  FIND(code_type, "PyCode_Type");
  // The name is elsewhere in builds whose objects have a longer head, as those without the GIL do.
  if (version == NULL || strncmp(version(), "3.", 2) != 0 || python.code_type == NULL ||
      strcmp(pointer_at(python.code_type, name_in_type), "code") != 0)
    return;
  const long minor = strtol(version() + 2, NULL, 10);
  FIND(thread_state, "PyGILState_GetThisThreadState");
  FIND(is_finalizing, minor < 13 ? "_Py_IsFinalizing" : "Py_IsFinalizing");
  FIND(line_of_frame, "PyUnstable_InterpreterFrame_GetLine");
  FIND(line_at, "PyCode_Addr2Line");
  FIND(bytes_of, "PyBytes_AsStringAndSize");
  FIND(length_of, "PyUnicode_GetLength");
  FIND(letter_at, "PyUnicode_ReadChar");
  for (size_t index = 0; index < sizeof layouts / sizeof *layouts; ++index) {
    if (layouts[index].minor != minor) continue;
    python.file = offset_in_code("co_filename");
    python.function = offset_in_code("co_name");
    python.flags = offset_in_code("co_flags");
    python.first_line = offset_in_code("co_firstlineno");
    python.lines = offset_in_code(minor < 10 ? "co_lnotab" : "co_linetable");
    python.layout = &layouts[index];
  }
}

/// Python's own encoder allocates. It takes the bytes of a path that are not UTF-8 for surrogates.
static void encode(const char* text, char* out, size_t size) {
  const char* end = out + size - 5;
  for (ptrdiff_t index = 0, length = python.length_of(text); index < length && out < end; ++index) {
    const uint32_t letter = python.letter_at(text, index);
    int more = letter >> 8 == 0xdc ? 0 : (letter >= 0x80) + (letter >= 0x800) + (letter >= 0x10000);
    *out++ = (char)(more == 0 ? letter : (0xff80 >> more) | (letter >> (6 * more)));
    while (more-- > 0) *out++ = (char)(0x80 | ((letter >> (6 * more)) & 0x3f));
  }
  *out = '\0';
}

/// In bytes from the start of the code object, or before 3.11 from the start of its instructions.
static ptrdiff_t position_of(const char* frame, const char* code) {
  const struct Layout* layout = python.layout;
  if (layout->minor >= 11) return pointer_at(frame, layout->instruction) - code;
  return (ptrdiff_t)(layout->minor == 10 ? 2 : 1) * *(const int*)(frame + layout->instruction);
}

/// Null for a frame that only marks where C has called Python.
static const char* code_of(const char* frame) {
  // Since 3.14, the lowest bits are a tag.
  const char* code = pointer_at(frame, python.layout->code);
  code -= (uintptr_t)code % 4;
  return code != NULL && pointer_at(code, type_in_object) == python.code_type ? code : NULL;
}

/// A code object often gets the address of one that was freed, as each statement in a notebook does. Only the
/// start of their tables of lines tells those apart.
static uint64_t key_of(const char* frame, const char* code) {
  enum { is_function = 1, most_bytes = 32 };
  uint64_t traits = ((uintptr_t)pointer_at(code, python.file) * 31) +
                    ((uintptr_t)pointer_at(code, python.function) * 8191) +
                    ((uint64_t)*(const int*)(code + python.first_line) << 40);
  const char* lines = NULL;
  ptrdiff_t length = 0;
  if ((*(const int*)(code + python.flags) & is_function) == 0 &&
      python.bytes_of(pointer_at(code, python.lines), &lines, &length) == 0)
    traits = with_parameter(traits + length, lines, length < most_bytes ? (uint32_t)length : most_bytes);
  return mixed(mixed((uintptr_t)code, position_of(frame, code)), traits);
}

__attribute__((noinline)) static RingText frame_text(const char* frame, const char* code) {
  const uint64_t key = key_of(frame, code);
  const RingText found = known_text(key);
  if (found != 0) return found;
  char function[256];
  char file[PATH_MAX - sizeof function];
  encode(pointer_at(code, python.function), function, sizeof function);
  encode(pointer_at(code, python.file), file, sizeof file);
  const ptrdiff_t start =
      python.layout->minor == 11 ? *(const ptrdiff_t*)(python.code_type + size_in_type) : 0;
  const int line = python.layout->minor >= 12 ? python.line_of_frame(frame)
                                              : python.line_at(code, (int)(position_of(frame, code) - start));
  return remember(key, add_frame(line > 0 ? line : 0, function, file));
}

RingText python_stack(void) {
  static pthread_once_t finding = PTHREAD_ONCE_INIT;
  pthread_once(&finding, find_python);
  const struct Layout* layout = python.layout;
  // As Python ends, it frees the frames of threads that are still in a call.
  const char* state = layout == NULL || python.is_finalizing() ? NULL : python.thread_state();
  if (state == NULL) return 0;
  const char* frame = pointer_at(state, layout->top);
  if (frame != NULL && layout->top_within >= 0) frame = pointer_at(frame, layout->top_within);

  const char* frames[most_frames];
  int count = 0;
  uint64_t key = 2;
  for (; frame != NULL && count < most_frames; frame = pointer_at(frame, layout->previous)) {
    const char* code = code_of(frame);
    if (code == NULL) continue;
    frames[count++] = frame;
    key = (key * 0x100000001b3) + key_of(frame, code);
  }
  if (count == 0) return 0;
  const RingText found = known_text(key);
  if (found != 0) return found;
  RingText texts[most_frames];
  for (int index = 0; index < count; ++index)
    texts[index] = frame_text(frames[index], code_of(frames[index]));
  return remember(key, add_text(texts, count * sizeof *texts));
}
