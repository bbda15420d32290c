// A module of its own, since libpq brings Kerberos and LDAP with it, and only the servers of a cluster need them.

#include <map>

#include <libpq-fe.h>
#include <pqxx/pqxx>

#include <muster/error.hpp>

#include "store/sql.hpp"

namespace muster {
namespace {

constexpr pqxx::oid bytea = 17;
constexpr pqxx::oid bigint = 20;

/// libpq would wait for a silent database for ever.
std::map<std::string, std::string> defaults_for(const std::string& url) {
  std::map<std::string, std::string> defaults{{"connect_timeout", "5"},
                                              {"tcp_user_timeout", "10000"},
                                              {"keepalives_idle", "5"},
                                              {"keepalives_interval", "1"},
                                              {"fallback_application_name", "muster"}};
  std::erase_if(defaults, [&](const auto& entry) { return url.find(entry.first + "=") != std::string::npos; });
  return defaults;
}

/// Its errors run over several lines.
std::string first_line(const std::exception& error) {
  const std::string text = error.what();
  return text.substr(0, text.find('\n'));
}

class Postgres final : public Sql {
 public:
  explicit Postgres(const std::string& url)
      : connection_(url, defaults_for(url)), name_(std::string("the database ") + connection_.dbname()) {
    connection_.set_notice_handler([](pqxx::zview) {});
  }

  std::vector<SqlRow> run(const char* statement, const SqlRow& parameters) override {
    pqxx::params values;
    for (const SqlValue& parameter : parameters)
      if (const auto* integer = std::get_if<std::int64_t>(&parameter))
        values.append(*integer);
      else if (const auto* text = std::get_if<std::string>(&parameter))
        values.append(*text);
      else
        values.append(pqxx::bytes_view(std::as_bytes(std::span(std::get<SqlBytes>(parameter).bytes))));
    try {
      return rows_of(pqxx::nontransaction(connection_).exec(statement, values));
    } catch (const std::exception& error) {
      throw Error(name_ + ": " + first_line(error));
    }
  }

  void script(const std::string& statements) override {
    try {
      pqxx::nontransaction(connection_).exec(statements);
    } catch (const std::exception& error) {
      throw Error(name_ + ": " + first_line(error));
    }
  }

  std::string name() const override { return name_; }

 private:
  static SqlValue value_of(const pqxx::field_ref& field) {
    if (field.type() == bigint) return field.as<std::int64_t>();
    if (field.type() != bytea) return std::string(field.view());
    const auto bytes = field.as<pqxx::bytes>();
    return SqlBytes{{reinterpret_cast<const char*>(bytes.data()), bytes.size()}};
  }

  static std::vector<SqlRow> rows_of(const pqxx::result& result) {
    std::vector<SqlRow> rows;
    for (const auto& fields : result) {
      SqlRow& row = rows.emplace_back();
      for (const auto& field : fields) row.push_back(value_of(field));
    }
    return rows;
  }

  pqxx::connection connection_;
  std::string name_;
};

}  // namespace
}  // namespace muster

extern "C" muster::Sql* muster_connect_postgres(const std::string& url) {
  // libpq's own words on a malformed URL would quote its password.
  if (!std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)>(PQconninfoParse(url.c_str(), nullptr),
                                                                    PQconninfoFree))
    throw muster::InputError("the store's URL is malformed; it looks like postgresql://user@host:5432/database");
  try {
    return new muster::Postgres(url);
  } catch (const std::exception& error) {
    throw muster::Error("cannot reach the database: " + muster::first_line(error));
  }
}
