#include "model/serial.h"

#include <nlohmann/json.hpp>

#include "model/gpu.h"
#include "model/run.h"

template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& out, const std::optional<T>& value) { out = value ? json(*value) : json(); }
  static void from_json(const json& in, std::optional<T>& value) {
    value = in.is_null() ? std::nullopt : std::optional(in.get<T>());
  }
};

template <>
struct nlohmann::adl_serializer<crashrate::Seconds> {
  static void to_json(json& out, crashrate::Seconds value) { out = value.count(); }
  static void from_json(const json& in, crashrate::Seconds& value) {
    value = crashrate::Seconds(in.get<double>());
  }
};

template <crashrate::NamedEnum E>
struct nlohmann::adl_serializer<E, void> {
  static void to_json(json& out, E value) { out = crashrate::name_of(value); }
  static void from_json(const json& in, E& value) {
    value = crashrate::parse_choice<E>(in.get<std::string>(), "stored value");
  }
};

namespace crashrate {

#define FIELDS NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT
FIELDS(Match, kind, value)
FIELDS(Case, name, variant, title, upstream, file, directory, source, command, params, uses, gpu, environment,
       env, preload, trials, until_fault, jobs, spread, timeout, time_budget, seed, expect, match, allow,
       reached)
FIELDS(Conditions, jobs, trace, timeout, gpu, gpus, gpus_spread_over, driver, kernel, cpu, cpus, environment,
       workload, built_with, params, variables, preload, load)
FIELDS(Gpu, name, selector, memory_bytes)
FIELDS(GpuInventory, gpus, driver, cuda_version, problem)
FIELDS(Launch, command, environment, directory, timeout, reached, watched_texts, gpus)
FIELDS(TrialRequest, sequence, arm, number, seed)
FIELDS(Output, head, omitted, tail)
FIELDS(Ending, outcome, exit_code, signal, observed, cuda_error, message, signature)
FIELDS(TrialRecord, request, started, duration, slot, gpu, ending, texts_seen, output, obstacle)
#undef FIELDS

template <typename T>
std::string to_text(const T& value) {
  return nlohmann::json(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

template <typename T>
T from_text(std::string_view text) {
  return nlohmann::json::parse(text).get<T>();
}

template <typename T>
std::string to_wire(const T& value) {
  std::string bytes;
  nlohmann::json::to_msgpack(nlohmann::json(value), bytes);
  return bytes;
}

template <typename T>
T from_wire(std::string_view bytes) {
  return nlohmann::json::from_msgpack(bytes).get<T>();
}

#define STORED(T)                         \
  template std::string to_text(const T&); \
  template T from_text(std::string_view)
STORED(Words);
STORED(Case);
STORED(Conditions);
STORED(Ending);
#undef STORED

#define SENT(T)                           \
  template std::string to_wire(const T&); \
  template T from_wire(std::string_view)
SENT(GpuInventory);
SENT(Launch);
SENT(TrialRequest);
SENT(TrialRecord);
#undef SENT

}  // namespace crashrate
