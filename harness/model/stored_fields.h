#pragma once

#include <nlohmann/json.hpp>

#include "model/case.h"
#include "model/run.h"
#include "model/serial.h"

// For a file that gives types of its own a stored form.

#define VISIT_TEXTS_OF(field) visit_texts(value.field, visitor);

/// Lists a struct's fields, for the store and for masking. A field that a stored text lacks keeps its
/// default.
#define STORED_FIELDS(Type, ...)                                           \
  NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Type, __VA_ARGS__)       \
  inline void visit_texts(Type& value, TextVisitor& visitor) {             \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(VISIT_TEXTS_OF, __VA_ARGS__)) \
  }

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

STORED_FIELDS(Refusal, kind, target)

void to_json(nlohmann::json& out, const SourceLine& source);
void from_json(const nlohmann::json& in, SourceLine& source);
void visit_texts(SourceLine& source, TextVisitor& visitor);
void to_json(nlohmann::json& out, const CodePlace& place);
void from_json(const nlohmann::json& in, CodePlace& place);
void visit_texts(CodePlace& place, TextVisitor& visitor);
STORED_FIELDS(Frame, path, offset, function, source, inlined)
STORED_FIELDS(LaunchPlace, kernel, stream, place, is_users, backward_step, graph_launch, is_captured)
STORED_FIELDS(RecordedCall, operation, sizes, place)
STORED_FIELDS(GroupRecord, name, is_everyone, is_pairs, numbers, calls, ended)
STORED_FIELDS(FlightRecord, calls, groups, idle, usual_gap)
STORED_FIELDS(Stand, activity, waiting_in, place)
STORED_FIELDS(Side, launch, access)
STORED_FIELDS(GpuMistake, kind, first, second, others)
STORED_FIELDS(Diagnosis, method, faulted_again, kernel, error, report, bug, culprit, line, is_foreign_call,
              obstacle, mistake)
STORED_FIELDS(Revision, hash, dirty)
void to_json(nlohmann::json& out, const OperatorCall& call);
void from_json(const nlohmann::json& in, OperatorCall& call);
void visit_texts(OperatorCall& call, TextVisitor& visitor);
STORED_FIELDS(OperatorAtFault, bug, call, only_with, cpp)
void to_json(nlohmann::json& out, const Case& spec);
void from_json(const nlohmann::json& in, Case& spec);
void visit_texts(Case& spec, TextVisitor& visitor);
void visit_texts(Conditions& conditions, TextVisitor& visitor);
void to_json(nlohmann::json& out, const Conditions& conditions);
void from_json(const nlohmann::json& in, Conditions& conditions);

}  // namespace crashrate
