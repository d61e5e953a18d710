#include <array>
#include <cstring>

#include "base/pattern.h"
#include "explain/output.h"

namespace crashrate {
namespace {

struct StickyKind {
  std::string_view number;
  std::string_view runtime_name;
  std::string_view driver_name;
  std::string_view words;         ///< From cudaGetErrorString.
  bool words_are_common = false;  ///< Sanitizers, emulators and other runtimes print them too.
};

constexpr auto sticky_kinds = std::to_array<StickyKind>({
    {"226", "cudaErrorContained", "CUDA_ERROR_CONTAINED", "Invalid access of peer GPU memory"},
    {"700", "cudaErrorIllegalAddress", "CUDA_ERROR_ILLEGAL_ADDRESS",
     "an illegal memory access was encountered"},
    {"702", "cudaErrorLaunchTimeout", "CUDA_ERROR_LAUNCH_TIMEOUT", "the launch timed out and was terminated"},
    {"710", "cudaErrorAssert", "CUDA_ERROR_ASSERT", "device-side assert triggered"},
    {"714", "cudaErrorHardwareStackError", "CUDA_ERROR_HARDWARE_STACK_ERROR", "hardware stack error", true},
    {"715", "cudaErrorIllegalInstruction", "CUDA_ERROR_ILLEGAL_INSTRUCTION",
     "an illegal instruction was encountered"},
    {"716", "cudaErrorMisalignedAddress", "CUDA_ERROR_MISALIGNED_ADDRESS", "misaligned address", true},
    {"717", "cudaErrorInvalidAddressSpace", "CUDA_ERROR_INVALID_ADDRESS_SPACE",
     "operation not supported on global/shared address space"},
    {"718", "cudaErrorInvalidPc", "CUDA_ERROR_INVALID_PC", "invalid program counter", true},
    {"719", "cudaErrorLaunchFailure", "CUDA_ERROR_LAUNCH_FAILED", "unspecified launch failure"},
    {"721", "cudaErrorTensorMemoryLeak", "CUDA_ERROR_TENSOR_MEMORY_LEAK",
     "tensor memory not completely freed"},
    {"810", "cudaErrorMpsClientTerminated", "CUDA_ERROR_MPS_CLIENT_TERMINATED",
     "the MPS client has been terminated by the server"},
    {"911", "cudaErrorExternalDevice", "CUDA_ERROR_EXTERNAL_DEVICE", "in external entity outside of CUDA"},
});

bool holds_bytes(std::string_view text, std::string_view part) {
  return memmem(text.data(), text.size(), part.data(), part.size()) != nullptr;
}

/// A quick test that lets nearly all output through unparsed.
bool may_report(std::string_view text) {
  const auto holds_any = [&](std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts, [&](std::string_view part) { return holds_bytes(text, part); });
  };
  return holds_any({"] Assertion ", "CUDBG_EXCEPTION_"}) ||
         (holds_any({"cuda", "CUDA", "Cuda"}) &&
          holds_any({"rror", "RROR", "ailure", "AILURE", "tatus", "TATUS"})) ||
         std::ranges::any_of(sticky_kinds, [&](const auto& kind) { return holds_bytes(text, kind.words); });
}

/// A traceback shows lines of source, which may hold the very words that they test for or raise.
bool is_quoted_source(std::string_view line) {
  static const Pattern source(
      R"(^(\[[a-z]+[0-9]+\]:)?(  +|>  +|-+> [0-9]+ |E +assert ).*(["'].*(CUDA|cuda|illegal|assert|launch|misaligned).*["']| [=!]= |^E +assert ))");
  static const Pattern report(R"(^(\[[a-z]+[0-9]+\]:)?[ |]*(what\(\)|[A-Za-z_.]*(Error|Exception)): )");
  return source.found_in(line) && !report.found_in(line);
}

/// The runtime's name for what the driver reports as it writes a GPU core dump.
std::string_view error_for_exception(std::string_view exception) {
  for (const auto& [part, name] : {std::pair("MISALIGNED", "cudaErrorMisalignedAddress"),
                                   {"ASSERT", "cudaErrorAssert"},
                                   {"ILLEGAL_INSTRUCTION", "cudaErrorIllegalInstruction"},
                                   {"INVALID_PC", "cudaErrorInvalidPc"},
                                   {"STACK", "cudaErrorHardwareStackError"},
                                   {"ADDRESS_SPACE", "cudaErrorInvalidAddressSpace"},
                                   {"ADDRESS", "cudaErrorIllegalAddress"},
                                   {"MMU", "cudaErrorIllegalAddress"}}) {
    if (contains(exception, part)) return name;
  }
  return "cudaErrorLaunchFailure";
}

const StickyKind* kind_reported_by(std::string_view line) {
  static const Pattern about_gpus(R"((?i)cuda|gpu|cudnn|cufft|cublas|nccl|\.cuh?\b)");
  static const Pattern numbered(
      R"((?i)cuda[ _]?(runtime |driver )?(api ?)?(error|failure|status)(_t)?(( at [^ ]+)? code)?[ :=(#'[]*([0-9]+)\b)");
  const std::string number = numbered.extract(line);
  for (const auto& kind : sticky_kinds) {
    const bool in_words = contains(line, kind.words) &&
                          (!kind.words_are_common || trim(line) == kind.words || about_gpus.found_in(line));
    if (in_words || number == kind.number || contains(line, kind.runtime_name) ||
        contains(line, kind.driver_name)) {
      return &kind;
    }
  }
  return nullptr;
}

}  // namespace

std::optional<StickyError> find_sticky_error(std::string_view lines) {
  if (lines.empty() || !may_report(lines)) return std::nullopt;
  for (const auto& line : split(lines, "\r\n")) {
    static const Pattern assertion(R"(block: \[[0-9,]+\], thread: \[[0-9,]+\] Assertion .* failed)");
    static const Pattern dumped("coredump: Detected an exception of type (CUDBG_EXCEPTION_[A-Z_]+)");
    if (!may_report(line) || is_quoted_source(line)) continue;
    if (assertion.found_in(line)) return StickyError{"cudaErrorAssert", line};
    if (const auto exception = dumped.extract(line); !exception.empty())
      return StickyError{std::string(error_for_exception(exception)), line};
    if (const StickyKind* kind = kind_reported_by(line))
      return StickyError{std::string(kind->runtime_name), line};
  }
  return std::nullopt;
}

Strings sticky_error_hints() {
  Strings hints{"] Assertion ", "CUDBG_EXCEPTION_"};
  for (const auto* word : {"error", "failure", "status", "runtime ", "driver ", "api"}) {
    for (const auto* gap : {"", " ", "_"}) add_to(hints, "cuda{}{}", gap, word);
  }
  for (const auto& kind : sticky_kinds) hints.emplace_back(kind.words);
  return hints;
}

bool reports_hardware_error(std::string_view lines) {
  static const Pattern error("(?i)uncorrectable (ECC|NVLink) error|(ECC|NVLINK)_?UNCORRECTABLE");
  return (holds_bytes(lines, "ncorrectable") || holds_bytes(lines, "UNCORRECTABLE")) && error.found_in(lines);
}

}  // namespace crashrate
