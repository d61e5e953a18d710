#pragma once

#include <span>

#include "base/text.h"

namespace crashrate {

/// One way to disturb a trial. Of those that set no variable, runtime/recorder/levers.c has the GPU's, and
/// runtime/provoker.c the rest.
struct Lever {
  std::string_view name;
  std::string_view meaning;    ///< What it does, to follow "It shows more often when".
  std::string_view variables;  ///< "NAME=VALUE", parted by spaces.
  bool can_be_aimed = false;
  bool loads_machine = false;  ///< It would slow the trials beside it, or they would spoil it.
  bool acts_on_gpu = false;
};

std::span<const Lever> levers();

inline constexpr std::string_view automatic_recipe = "auto";
inline constexpr std::string_view mixed_recipe = "mix";
inline constexpr std::string_view late_stream = "late-stream";
inline constexpr std::string_view late_rank = "late-rank";
inline constexpr std::string_view gpu_poison = "gpu-poison";
inline constexpr std::string_view provoker_file = "libcrashrate_provoker.so";
inline constexpr std::string_view recorder_file = "libcrashrate_recorder.so";
inline constexpr std::string_view watcher_file = "libcrashrate_watcher.so";

/// A recipe, taken apart. Its text is like "unlock,alloc,in=libfoo,nap=2ms".
struct Provocation {
  Strings levers;  ///< In the order of `levers()`.
  std::string
      aim;  ///< Part of a file's path, perhaps with "+0xOFFSET". Only threads that are in it are delayed.
  std::string nap;  ///< Such as "200us" or "2ms". Without it, each trial draws its own.

  std::string stream;  ///< Which is late: "default", "others" or a number. Without it, each trial draws some.
  std::string rank;    ///< Which is late. Without it, each trial draws one.

  /// Throws InputError.
  static Provocation parse(std::string_view recipe);

  [[nodiscard]] std::string text() const;
  [[nodiscard]] bool any(bool Lever::* property) const;
  [[nodiscard]] Provocation with(const Provocation& other) const;
  [[nodiscard]] Provocation without(const std::string& lever) const;
};

/// For a flag or a key: one spelling for each recipe, and empty for "none". Throws InputError.
std::string parse_recipe(const std::string& text);

/// Whether it has a lever that acts on the GPU's streams or memory.
bool acts_on_gpu(const std::string& recipe);

/// The recipes that a search starts from, and that "mix" takes in turn.
const Strings& standard_recipes();

/// What a trial's variables gain, besides the library in LD_PRELOAD.
Variables variables_for(const std::string& recipe, std::int64_t seed, const Variables& present);

/// What a crash that needs this recipe is like: "It shows more often when a worker is late ...".
std::string meaning_of(const std::string& recipe);

bool is_our_preload(std::string_view path);

}  // namespace crashrate
