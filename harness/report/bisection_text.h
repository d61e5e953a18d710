#pragma once

#include "model/run.h"

namespace crashrate {

/// A line for each version that was tried, with its counts and the probability that the change comes just
/// before it. Each stretch of untried versions shares one.
Words bisection_table(const Run& run, const Bisection& bisection);

Words bisection_sentences(const Run& run, const Bisection& bisection);

/// Every package that differs across the change.
std::vector<Difference> packages_across(const Run& run, const Bisection& bisection, const Change& change);

/// The versions within the change that were set aside.
Words gap_of(const Bisection& bisection, const Change& change);

}  // namespace crashrate
