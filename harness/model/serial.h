#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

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

/// Gets a text, and its field's name or else the text before it in its list.
using TextMap = std::function<std::string(const std::string& text, const std::string& after)>;

/// The value with each of its texts mapped, other than enums and the names of functions and packages.
template <typename T>
T map_texts(const T& value, const TextMap& map);

/// MessagePack, between the harness's own processes. Unlike JSON, it carries bytes that are not UTF-8.
template <typename T>
std::string to_wire(const T& value);

template <typename T>
T from_wire(std::string_view bytes);

}  // namespace crashrate
