#include <array>

#include "base/error.h"
#include "store/upgrade.h"

namespace crashrate {
namespace {

constexpr std::int64_t application_id = 0x63727468;

/// Entry N takes a store from format N to format N + 1. A released entry is never edited.
/// Columns marked JSON hold values in the form of model/serial.cpp.
constexpr std::array migrations{R"sql(
CREATE TABLE runs (
  key          INTEGER PRIMARY KEY,
  id           TEXT NOT NULL UNIQUE,
  kind         TEXT NOT NULL,
  started      REAL NOT NULL,   -- seconds since 1970
  command_line TEXT NOT NULL,   -- JSON
  version      TEXT NOT NULL,
  confidence   REAL NOT NULL,
  plan         TEXT NOT NULL,   -- JSON
  answer       TEXT NOT NULL    -- JSON
);
CREATE TABLE arms (
  run          INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
  arm          INTEGER NOT NULL,
  spec         TEXT NOT NULL,   -- JSON
  conditions   TEXT NOT NULL,   -- JSON
  stop         TEXT NOT NULL,
  reason       TEXT NOT NULL,
  insights     TEXT NOT NULL,   -- JSON
  PRIMARY KEY (run, arm)
);
CREATE TABLE trials (
  run          INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
  arm          INTEGER NOT NULL,
  number       INTEGER NOT NULL,
  sequence     INTEGER NOT NULL,
  counted      INTEGER NOT NULL, -- 0 if it was started after the trial that decided the run
  seed         INTEGER NOT NULL,
  started      REAL NOT NULL,
  duration     REAL NOT NULL,
  slot         INTEGER NOT NULL,
  node         TEXT NOT NULL,
  gpu          TEXT NOT NULL,
  role         TEXT NOT NULL,
  outcome      TEXT NOT NULL,
  signal       INTEGER NOT NULL,
  signature    TEXT NOT NULL,
  texts_seen   TEXT NOT NULL,   -- JSON
  PRIMARY KEY (run, arm, number)
) WITHOUT ROWID;
-- The bulky part of a trial is kept apart, so that counting reads little. A silent pass has none.
CREATE TABLE details (
  run          INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
  arm          INTEGER NOT NULL,
  number       INTEGER NOT NULL,
  ending       TEXT NOT NULL,   -- JSON
  head         BLOB NOT NULL,
  omitted      INTEGER NOT NULL,
  tail         BLOB NOT NULL,
  files        TEXT NOT NULL,   -- JSON
  PRIMARY KEY (run, arm, number)
);
)sql"};

std::int64_t checked_format(const sqlite::Database& database, const fs::path& file) {
  auto row = database.query(
      "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master) "
      "FROM pragma_user_version, pragma_application_id");
  row.next();
  const std::int64_t format = row.integer(0);
  if (format < 0 || (row.integer(1) != application_id && (format != 0 || row.integer(2) > 0)))
    throw InputError("{} belongs to another program; choose another store with --store", file.string());
  if (format > std::ssize(migrations))
    throw InputError(
        "the store {} has format {}, and this crashrate reads formats up to {}; upgrade crashrate, or choose "
        "another store with --store",
        file.string(), format, migrations.size());
  return format;
}

}  // namespace

void migrate(const sqlite::Database& database, const fs::path& file) {
  if (checked_format(database, file) == std::ssize(migrations)) return;
  sqlite::Transaction transaction(database, sqlite::Transaction::Kind::write);
  // Another harness may have migrated it while this one waited for the lock.
  for (auto format = checked_format(database, file); format < std::ssize(migrations); ++format)
    database.script(migrations.at(format));
  database.script(
      fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", application_id, migrations.size()));
  transaction.commit();
}

}  // namespace crashrate
