#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/text.h"

struct sqlite3;
struct sqlite3_stmt;

namespace crashrate::sqlite {

struct Blob {
  std::string_view bytes;
};

class Database;

/// One use of a prepared statement.
class Query {
 public:
  Query(const Database& database, sqlite3_stmt* statement) : database_(&database), statement_(statement) {}

  /// Moves to the next row; false after the last.
  bool next();

  [[nodiscard]] std::int64_t integer(int column) const;
  [[nodiscard]] double real(int column) const;
  [[nodiscard]] std::string text(int column) const;

  /// For a row that SQLite can read, and the harness cannot.
  [[nodiscard]] Error damage(std::string_view symptom) const;

 private:
  friend class Database;
  struct Reset {
    void operator()(sqlite3_stmt* statement) const;
  };

  void bind(std::int64_t value);
  void bind(int value) { bind(std::int64_t{value}); }
  template <typename Key>
    requires std::is_enum_v<Key>
  void bind(Key value) {
    bind(static_cast<std::int64_t>(value));
  }
  void bind(double value);
  void bind(std::string_view value);
  void bind(Blob value);

  const Database* database_;
  std::unique_ptr<sqlite3_stmt, Reset> statement_;
  int bound_ = 0;
};

/// A connection. Every failure is thrown as an Error that names the file and says what to try.
class Database {
 public:
  enum class Access : std::uint8_t {
    read_write,
    frozen,  ///< For a file on storage that nobody can write to, where SQLite cannot make its lock files.
  };

  Database(const fs::path& file, Access access);

  /// Runs statements that take no values.
  void script(const std::string& sql) const;

  /// `sql` must be a literal: statements are cached by its address, and values only ever travel as bindings.
  template <typename... Values>
  [[nodiscard]] Query query(const char* sql, const Values&... values) const {
    Query started(*this, prepared(sql));
    (started.bind(values), ...);
    return started;
  }

  template <typename... Values>
  void execute(const char* sql, const Values&... values) const {
    query(sql, values...).next();
  }

  /// The key of the row that was last inserted.
  [[nodiscard]] std::int64_t last_row() const;

  /// Switches to a write-ahead log, waiting for other connections that are doing the same.
  void use_write_ahead_log() const;

  void check(int status) const;

  /// By which another connection can attach this database, with the same access.
  [[nodiscard]] const std::string& uri() const { return uri_; }

 private:
  struct Close {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  friend class Query;

  sqlite3_stmt* prepared(const char* sql) const;

  fs::path file_;
  std::string uri_;
  std::unique_ptr<sqlite3, Close> connection_;
  mutable std::map<const char*, std::unique_ptr<sqlite3_stmt, Close>> statements_;
};

/// Rolls back unless it was committed.
class Transaction {
 public:
  enum class Kind : bool { read, write };

  Transaction(const Database& database, Kind kind);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  void commit();

 private:
  const Database* database_;
};

}  // namespace crashrate::sqlite
