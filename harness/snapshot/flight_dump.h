#pragma once

#include "model/snapshot.h"

// The files that torch's flight recorder dumps.
namespace crashrate {

bool may_be_flight_dump(const fs::path& file);

/// The rank is the number that the file's name ends with. Throws InputError.
RankProcess read_flight_dump(const fs::path& file);

/// Throws InputError.
RankProcess flight_dump_in(std::string_view bytes, std::int64_t rank);

}  // namespace crashrate
