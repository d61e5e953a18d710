#pragma once

#include "model/operator_call.h"

// What --check-output and --check-nan know, and what they find.
namespace crashrate {

/// How the line starts that stands for those in the middle of very many.
inline constexpr std::string_view unchecked_lines_mark = "[not checked: ";

/// One of the lines that match, as most plain trials print it.
struct UsualLine {
  std::string text;
  std::vector<double> values;   ///< The median of each of its numbers...
  std::vector<double> allowed;  ///< ...and how far from that one may be. It is negative for any distance.
};

struct UsualOutput {
  std::vector<UsualLine> lines;
  std::int64_t trials = 0;  ///< That passed, and so were learnt from.
  bool is_noisy = false;
  std::string problem;  ///< Why no trial can be checked, if so.
  bool sets_aside =
      false;           ///< With a problem, a trial that passes then counts as not run, as a search needs.
  std::string source;  ///< The label of the case that was run for it, if others are held to it too.
};

/// The first of a trial's matching lines that is not as usual.
struct WrongLine {
  std::int64_t number = 0;  ///< From 1.
  std::string usual;        ///< One of these two is empty if the trial printed more lines, or fewer.
  std::string seen;
  bool is_wording = false;  ///< All of its numbers are as usual.
};

NAMED_ENUM(NanSink, none, value, gradient, parameter)

/// What python/recording/crashrate_origins.py says of one process.
struct NanReport {
  NanSink reached = NanSink::none;
  std::string file;  ///< Where a value was read.
  int line = 0;
  std::optional<OperatorCall> call;  ///< That made it. Nothing if no operator that was seen did.
  bool is_blank = false;             ///< That call only gave out memory.
  bool has_others = false;           ///< NaNs of later calls got there too.
  bool has_unseen_code = false;      ///< The process ran compiled code or a graph.
};

}  // namespace crashrate
