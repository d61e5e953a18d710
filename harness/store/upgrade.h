#pragma once

#include "store/sqlite.h"
#include "store/store.h"

namespace crashrate {

// All that is known of what earlier releases wrote. It is brought to today's form as it is read, so a store
// needs no write to be opened, and no other file knows an older form.

Ending upgraded_ending(std::string_view stored);
StoredSearch upgraded_search(StoredSearch stored, std::size_t arms);

/// The run with today's ids in its `signature:` matches, so that further trials can match them. Throws
/// InputError for an id that no stored trial explains.
Run upgraded_for_new_trials(Run run, const Store& store);

/// A bundle of format 1 names its crashes only by ids that are no longer made. This adds matches that select
/// them, from its result.json.
void add_matches_of_old_bundle(std::string_view result, const Strings& faults, const Strings& others,
                               Counting& counting);

/// Whether they share known crashes and a history. a/x.toml and b/x.toml do not, but two checkouts do.
bool is_same_case(const Case& a, const Case& b);

/// Brings a new or older database to this release's format. It refuses, and leaves untouched, a database of
/// a later release or of another program.
void migrate(const sqlite::Database& database, const fs::path& file);

}  // namespace crashrate
