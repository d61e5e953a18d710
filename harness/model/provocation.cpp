#include "model/provocation.h"

#include <array>

#include "base/error.h"
#include "base/pattern.h"

namespace crashrate {
namespace {

// clang-format off
constexpr auto all_levers = std::to_array<Lever>({
    {"hold", "a worker that has woken another thread is late to go on", "", true},
    {"gil", "a worker is late to take the GIL", "", true},
    {"wake", "a thread pauses after it wakes another", "", true},
    {"unlock", "a thread pauses after it releases a lock", "", true},
    {"alloc", "a thread pauses as it allocates or frees memory", "", true},
    {"start", "a new thread, or the one that made it, starts late"},
    {"switch", "Python switches threads far more often"},
    {"linger", "other threads run on while the process exits"},
    {"one-cpu", "all threads share one processor", "", false, true},
    {"many-threads", "OpenMP has 16 threads", "OMP_NUM_THREADS=16", false, true},
    {"poison", "freed memory is overwritten at once", "GLIBC_TUNABLES=glibc.malloc.perturb=165:glibc.malloc.tcache_count=0 PYTHONMALLOC=debug"},
    {"no-gpu-cache", "PyTorch gives GPU memory back at once", "PYTORCH_NO_CUDA_MEMORY_CACHING=1"},
    {"eager-cuda", "CUDA loads all kernels at the start", "CUDA_MODULE_LOADING=EAGER"},
    {late_rank, "one rank is late with its files and connections"},
    {.name = late_stream, .meaning = "the GPU is late with the work of a stream", .acts_on_gpu = true},
    {.name = gpu_poison, .meaning = "fresh GPU memory is full of NaNs", .acts_on_gpu = true},
});
// clang-format on

const Lever& lever_named(std::string_view name) {
  const auto* const found = std::ranges::find(all_levers, name, &Lever::name);
  if (found != all_levers.end()) return *found;
  Strings names;
  for (const auto& lever : all_levers) names.emplace_back(lever.name);
  if (name == automatic_recipe || name == mixed_recipe || name == "none")
    throw InputError("\"{}\" is a whole recipe, and goes with no lever", name);
  throw InputError("unknown lever \"{}\"; {}", one_line(name, 80),
                   suggest(name.substr(0, 80), concat({names, {"auto", "mix", "none"}})));
}

Strings in_order(const Strings& chosen) {
  Strings names;
  for (const auto& lever : all_levers) {
    if (contains(chosen, lever.name)) names.emplace_back(lever.name);
  }
  return names;
}

}  // namespace

std::span<const Lever> levers() {
  return all_levers;
}

Provocation Provocation::parse(std::string_view recipe) {
  static const Pattern aim_form(R"(^in=([A-Za-z0-9_./+-]{1,100})$)");
  static const Pattern nap_form("^nap=([1-9][0-9]{0,5}us|[1-9][0-9]{0,2}ms)$");
  static const Pattern stream_form("^stream=(default|others|[1-9][0-9]{0,2})$");
  static const Pattern rank_form("^rank=(0|[1-9][0-9]{0,5})$");
  Provocation parsed;
  for (const auto& word : split(recipe, ", \t\r\n")) {
    if (word.starts_with("in=")) {
      parsed.aim = aim_form.extract(word);
      if (parsed.aim.empty())
        throw InputError("\"{}\" names no library; write it like in=libtorch_cpu", one_line(word, 80));
    } else if (word.starts_with("nap=")) {
      parsed.nap = nap_form.extract(word);
      if (parsed.nap.empty())
        throw InputError("\"{}\" is not a time under a second; write it like nap=200us or nap=2ms",
                         one_line(word, 80));
    } else if (word.starts_with("stream=")) {
      parsed.stream = stream_form.extract(word);
      if (parsed.stream.empty())
        throw InputError("\"{}\" names no stream; write it like stream=default, stream=others or stream=2",
                         one_line(word, 80));
    } else if (word.starts_with("rank=")) {
      parsed.rank = rank_form.extract(word);
      if (parsed.rank.empty())
        throw InputError("\"{}\" names no rank; write it like rank=0", one_line(word, 80));
    } else {
      parsed.levers.emplace_back(lever_named(word).name);
    }
  }
  parsed.levers = in_order(parsed.levers);
  return parsed;
}

std::string Provocation::text() const {
  Strings words = levers;
  if (!aim.empty() && any(&Lever::can_be_aimed)) words.push_back("in=" + aim);
  if (!stream.empty() && contains(levers, late_stream)) words.push_back("stream=" + stream);
  if (!rank.empty() && contains(levers, late_rank)) words.push_back("rank=" + rank);
  if (!nap.empty() && !levers.empty()) words.push_back("nap=" + nap);
  return join(words, ",");
}

bool Provocation::any(bool Lever::* property) const {
  return std::ranges::any_of(levers, [&](const std::string& name) { return lever_named(name).*property; });
}

Provocation Provocation::with(const Provocation& other) const {
  return {in_order(concat({levers, other.levers})), other.aim.empty() ? aim : other.aim,
          other.nap.empty() ? nap : other.nap, other.stream.empty() ? stream : other.stream,
          other.rank.empty() ? rank : other.rank};
}

Provocation Provocation::without(const std::string& lever) const {
  Provocation rest = *this;
  std::erase(rest.levers, lever);
  return rest;
}

std::string parse_recipe(const std::string& text) {
  if (text == automatic_recipe || text == mixed_recipe) return text;
  if (text == "none") return "";
  const Provocation parsed = Provocation::parse(text);
  if (parsed.levers.empty())
    throw InputError("the recipe has no lever; try auto, mix, or one such as hold,linger");
  if (!parsed.aim.empty() && !parsed.any(&Lever::can_be_aimed))
    throw InputError("in= would change nothing here; it aims hold, gil, wake, unlock and alloc");
  if (!parsed.stream.empty() && !contains(parsed.levers, late_stream))
    throw InputError("stream= would change nothing here; it goes with late-stream");
  if (!parsed.rank.empty() && !contains(parsed.levers, late_rank))
    throw InputError("rank= would change nothing here; it goes with late-rank");
  return parsed.text();
}

bool acts_on_gpu(const std::string& recipe) {
  return recipe != automatic_recipe && recipe != mixed_recipe &&
         Provocation::parse(recipe).any(&Lever::acts_on_gpu);
}

const Strings& standard_recipes() {
  static const Strings recipes{"hold",         "gil",    "wake,unlock",   "alloc,poison",
                               "start,linger", "switch", "linger,one-cpu"};
  return recipes;
}

Variables variables_for(const std::string& recipe, std::int64_t seed, const Variables& present) {
  const Strings& standard = standard_recipes();
  const std::string& own = recipe == mixed_recipe ? standard.at(seed % std::ssize(standard)) : recipe;
  Variables added{{"CRASHRATE_PROVOKE", own}};
  for (const auto& name : Provocation::parse(own).levers) {
    for (const auto& pair : split(lever_named(name).variables, " "))
      added[pair.substr(0, pair.find('='))] = pair.substr(pair.find('=') + 1);
  }
  if (added.contains("GLIBC_TUNABLES") && present.contains("GLIBC_TUNABLES"))
    added["GLIBC_TUNABLES"].insert(0, present.at("GLIBC_TUNABLES") + ":");
  return added;
}

std::string meaning_of(const std::string& recipe) {
  if (recipe == mixed_recipe) return "Each trial takes the next of the standard recipes.";
  const Provocation parsed = Provocation::parse(recipe);
  Strings meanings;
  for (const auto& name : parsed.levers) {
    meanings.emplace_back(lever_named(name).meaning);
    if (name == late_stream && !parsed.stream.empty())
      meanings.back() +=
          fmt::format(" ({})", parsed.stream == "others" ? "any but the default one" : parsed.stream);
    if (name == late_rank && !parsed.rank.empty()) meanings.back() += fmt::format(" (rank {})", parsed.rank);
  }
  return fmt::format("It shows more often when {}{}.", join(meanings, ", and "),
                     parsed.aim.empty() ? "" : ", inside " + parsed.aim);
}

bool is_our_preload(std::string_view path) {
  return path.ends_with(provoker_file) || path.ends_with(recorder_file) || path.ends_with(watcher_file);
}

}  // namespace crashrate
