#pragma once

#include <functional>

#include "store/sql.hpp"
#include "store/store.hpp"

namespace muster {

/// Of the tables, in either database.
inline constexpr std::int64_t schema_version = 2;

inline constexpr const char* put_participant_sql =
    "INSERT INTO participants VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET record = excluded.record";
inline constexpr const char* add_revocation_sql =
    "INSERT INTO revocations VALUES ((SELECT coalesce(max(position), 0) + 1 FROM revocations), $1, $2) ON CONFLICT "
    "(id) DO NOTHING";

/// The statements that make a Store's tables, given the database's name for a column of bytes.
std::string store_schema(std::string_view bytes_type);
/// Those that bring the tables from version 1 to version 2.
std::string store_migration(std::string_view bytes_type);
/// Throws InputError if `found` is later than this Muster's.
void check_schema_version(const Sql& sql, std::int64_t found);

struct Epoch {
  std::int64_t number = 0;
  /// For a cluster's lease: whether its holder still counts on it. Any failure of the database also ends a lease.
  std::function<bool()> leased;
  /// See Store::require_folder.
  std::function<void()> require_folder = [] {};
};

std::unique_ptr<Store> open_sql_store(std::unique_ptr<Sql> sql, Epoch epoch);
/// Copies all rows of a Store's tables, within the caller's transaction.
void copy_store(Sql& from, Sql& to);

}  // namespace muster
