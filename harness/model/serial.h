#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/user_text.h"

// The model's values as bytes. serial.cpp lists the types, and is the only place that knows their fields.
namespace crashrate {

/// JSON, for the store. Its field names are part of the store's format.
template <typename T>
std::string to_text(const T& value);

/// A field that the text lacks keeps its default, so a later release can add fields.
template <typename T>
T from_text(std::string_view text);

/// The names of the fields in which two values differ.
template <typename T>
std::vector<std::string> differing_fields(const T& a, const T& b);

/// The value after the visitor has seen each of its texts.
template <typename T>
T visited(T value, TextVisitor& visitor);

/// MessagePack, between the harness's own processes. Unlike JSON, it carries bytes that are not UTF-8.
template <typename T>
std::string to_wire(const T& value);

template <typename T>
T from_wire(std::string_view bytes);

}  // namespace crashrate
