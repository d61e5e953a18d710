#pragma once

#include <cstdint>

namespace crashrate::stats {

/// How strongly the trials suggest that A faults more often than B, from the pairs in which only one of them
/// did. If A is no worse, the chance that this ever reaches 1 / α is at most α, however long one goes on.
double paired_e_value(std::int64_t only_a, std::int64_t only_b);

}  // namespace crashrate::stats
