#pragma once

namespace crashrate::bundle {

/// Raised only for a change that an older release could misread. Every earlier format stays readable.
inline constexpr int format = 1;

inline constexpr auto manifest = "manifest.json";
inline constexpr auto case_file = "case.json";
inline constexpr auto sources = "sources/";

}  // namespace crashrate::bundle
