#include "store/sqlite.h"

#include <sqlite3.h>

#include <utility>

namespace crashrate::sqlite {
namespace {

constexpr int busy_timeout_ms = 60'000;

std::string_view advice_for(int status) {
  switch (status) {
    case SQLITE_FULL:
    case SQLITE_IOERR:
      return "; free some space on that disk, or choose another store with --store";
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return "; it is damaged, so move it aside, or choose another store with --store";
    case SQLITE_READONLY:
    case SQLITE_CANTOPEN:
    case SQLITE_PERM:
      return "; check its permissions, or choose another store with --store";
    case SQLITE_BUSY:
      return "; another program has held it for a minute, so try again when that has ended";
    default:
      return "";
  }
}

std::string uri_of(const fs::path& file, Database::Access access) {
  std::string uri = "file://";
  for (const char c : fs::absolute(file).string())
    uri += c == '%' || c == '?' || c == '#' ? fmt::format("%{:02x}", c) : std::string(1, c);
  return access == Database::Access::frozen ? uri + "?immutable=1" : uri;
}

}  // namespace

void Query::Reset::operator()(sqlite3_stmt* statement) const {
  sqlite3_reset(statement);
}

bool Query::next() {
  const int status = sqlite3_step(statement_.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) database_->check(status);
  return status == SQLITE_ROW;
}

std::int64_t Query::integer(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

double Query::real(int column) const {
  return sqlite3_column_double(statement_.get(), column);
}

std::string Query::text(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  return bytes == nullptr ? "" : std::string(bytes, sqlite3_column_bytes(statement_.get(), column));
}

Error Query::damage(std::string_view symptom) const {
  return Error("the store {}: {}{}", database_->file_.string(), symptom, advice_for(SQLITE_CORRUPT));
}

void Query::bind(std::int64_t value) {
  database_->check(sqlite3_bind_int64(statement_.get(), ++bound_, value));
}

void Query::bind(double value) {
  database_->check(sqlite3_bind_double(statement_.get(), ++bound_, value));
}

void Query::bind(std::string_view value) {
  const char* bytes = value.empty() ? "" : value.data();  // A null pointer would bind NULL.
  database_->check(
      sqlite3_bind_text64(statement_.get(), ++bound_, bytes, value.size(), SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Query::bind(Blob value) {
  const char* bytes = value.bytes.empty() ? "" : value.bytes.data();
  database_->check(
      sqlite3_bind_blob64(statement_.get(), ++bound_, bytes, value.bytes.size(), SQLITE_TRANSIENT));
}

void Database::Close::operator()(sqlite3* connection) const {
  sqlite3_close(connection);
}

void Database::Close::operator()(sqlite3_stmt* statement) const {
  sqlite3_finalize(statement);
}

Database::Database(const fs::path& file, Access access) : file_(file), uri_(uri_of(file, access)) {
  const int mode =
      access == Access::frozen ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
  sqlite3* opened = nullptr;
  const int status = sqlite3_open_v2(uri_.c_str(), &opened, mode | SQLITE_OPEN_URI, nullptr);
  connection_.reset(opened);
  check(status);
  sqlite3_busy_timeout(opened, busy_timeout_ms);
}

void Database::script(const std::string& sql) const {
  check(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

std::int64_t Database::last_row() const {
  return sqlite3_last_insert_rowid(connection_.get());
}

void Database::use_write_ahead_log() const {
  // This change upgrades a read lock, which SQLite refuses at once without calling the busy handler.
  constexpr int pause_ms = 10;
  int status = SQLITE_BUSY;
  for (int waited = 0; status == SQLITE_BUSY && waited < busy_timeout_ms; waited += pause_ms) {
    if (waited > 0) sqlite3_sleep(pause_ms);
    status = sqlite3_exec(connection_.get(), "PRAGMA journal_mode = WAL", nullptr, nullptr, nullptr);
  }
  check(status);
}

void Database::check(int status) const {
  if (status == SQLITE_OK) return;
  throw Error("the store {}: {}{}", file_.string(), sqlite3_errmsg(connection_.get()), advice_for(status));
}

sqlite3_stmt* Database::prepared(const char* sql) const {
  auto& statement = statements_[sql];
  if (!statement) {
    sqlite3_stmt* made = nullptr;
    check(sqlite3_prepare_v2(connection_.get(), sql, -1, &made, nullptr));
    statement.reset(made);
  }
  return statement.get();
}

Transaction::Transaction(const Database& database, Kind kind) : database_(&database) {
  database.execute(kind == Kind::write ? "BEGIN IMMEDIATE" : "BEGIN");
}

Transaction::~Transaction() {
  try {
    if (database_ != nullptr) database_->execute("ROLLBACK");
  } catch (const Error&) {
    return;  // After a failed write, SQLite has already rolled back.
  }
}

void Transaction::commit() {
  database_->execute("COMMIT");
  database_ = nullptr;
}

}  // namespace crashrate::sqlite
