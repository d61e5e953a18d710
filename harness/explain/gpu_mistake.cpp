#include "explain/gpu_mistake.h"

#include "explain/frames.h"

namespace crashrate {
namespace {

std::string at_line(const Side& side) {
  const auto& [function, file, line] = side.launch.place;
  std::string text = fmt::format("at {}:{}", fs::path(file).filename().string(), line);
  if (const Location place = location_at(side.launch.place); place.cell > 0)
    text = fmt::format("at line {} of code cell {}", place.line, place.cell);
  if (line == 0) text = function.empty() ? "at a place that is not known" : "in " + function;
  return side.launch.backward_step.empty() ? text : fmt::format("in the backward pass of the call {}", text);
}

/// torch's own kernels have one name, and the operator's functor among their template's arguments.
std::string kernel_name(const std::string& kernel) {
  static const Pattern functor(R"(\b(\w+Functor\w*|\w+_kernel_cuda|\w+_functor)\b)");
  static const Pattern wrapper(R"(^(A|B)?(Unary|Binary)Functor$)");
  std::string named;
  std::ignore = functor.replace(kernel, [&](const Strings& found) {
    if (named.empty() && !wrapper.found_in(found[0])) named = found[0];
    return "";
  });
  const std::string name = plain_name(kernel);
  const std::string last = one_line(name.substr(name.rfind(':') + 1), 60);
  return named.empty() || named == last ? last : fmt::format("{} ({})", last, named);
}

std::string work_at(const Side& side) {
  return fmt::format("{} {}",
                     side.launch.kernel.empty() ? "copy" : "kernel " + kernel_name(side.launch.kernel),
                     at_line(side));
}

std::string stream_of(const Side& side) {
  return side.launch.stream == "default" ? "the default stream" : "stream " + side.launch.stream;
}

Cause unwritten_cause(const GpuMistake& mistake) {
  return {CauseKind::uninitialized_memory,
          fmt::format("GPU memory that is allocated {} is read before all of it is written{}.",
                      at_line(mistake.first), mistake.second ? ", by the " + work_at(*mistake.second) : ""),
          fmt::format("The fault showed with NaNs in that line's memory alone, and not with zeros{}.",
                      mistake.second ? " put there just before that read" : ""),
          "Fill that memory first, or leave out its unwritten part with where(); to multiply it by 0 keeps a "
          "NaN."};
}

Cause pinned_cause(const GpuMistake& mistake) {
  const bool fills = mistake.first.access == Access::writes;
  return {CauseKind::stream_race,
          fmt::format("The host {} pinned memory {}, while the {} has yet to {} it on {}.",
                      name_of(mistake.second->access), at_line(*mistake.second), work_at(mistake.first),
                      fills ? "write" : "read", stream_of(mistake.first)),
          "A rerun caught it doing so, and the fault went away in one that waited for the copy.",
          "Wait for the copy first, with synchronize() of its stream or of an event behind it."};
}

Cause race_cause(const GpuMistake& mistake) {
  const Side& first = mistake.first;
  const Side& second = *mistake.second;
  const bool is_reused = mistake.kind == MistakeKind::reused_memory;
  Cause cause{
      CauseKind::stream_race,
      fmt::format("The {} {} GPU memory on {}, and the {} {} it{} on {}, with no wait between them.",
                  work_at(first), name_of(first.access), stream_of(first), work_at(second),
                  name_of(second.access), is_reused ? ", as a new allocation," : "", stream_of(second)),
      "The fault went away in a rerun that kept those two in order."};
  if (is_reused) {
    cause.advice = fmt::format(
        "The memory is freed while {} still needs it. Call record_stream() on the tensor with that stream, "
        "or keep it until that work has ended.",
        stream_of(first));
  } else if (at_line(first) == at_line(second)) {
    cause.advice =
        "One line gives work to both streams. See whether the code behind it launches on the current stream, "
        "as it must.";
  } else {
    cause.advice = fmt::format("Make {} wait for {} before the work {}, with wait_stream() or an event.",
                               stream_of(second), stream_of(first), at_line(second));
  }
  return cause;
}

}  // namespace

Cause cause_of(const GpuMistake& mistake) {
  if (mistake.kind == MistakeKind::unwritten_memory || !mistake.second) return unwritten_cause(mistake);
  Cause cause = mistake.kind == MistakeKind::pinned_memory ? pinned_cause(mistake) : race_cause(mistake);
  if (mistake.others > 0)
    cause.evidence += fmt::format(" It also saw {} with no order.", counted(mistake.others, "other pair"));
  return cause;
}

std::optional<Location> location_of(const GpuMistake& mistake) {
  const bool is_race = mistake.kind != MistakeKind::unwritten_memory && mistake.second;
  // Memory that is freed too soon is the mistake of its first user.
  const Side& side = is_race && mistake.kind != MistakeKind::reused_memory ? *mistake.second : mistake.first;
  return side.launch.is_users ? std::optional(location_at(side.launch.place)) : std::nullopt;
}

}  // namespace crashrate
