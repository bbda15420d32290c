// A module of its own, since libpq brings Kerberos and LDAP with it, and only the servers of a cluster need them.

#include <atomic>
#include <map>
#include <thread>

#include <fcntl.h>
#include <libpq-fe.h>
#include <pqxx/pqxx>
#include <sys/socket.h>

#include <muster/context.hpp>
#include <muster/error.hpp>

#include "core/base/clock.hpp"
#include "core/base/file.hpp"
#include "store/sql.hpp"

namespace muster {
namespace {

constexpr pqxx::oid bytea = 17;
constexpr pqxx::oid bigint = 20;
constexpr Duration longest_statement = std::chrono::seconds(15);

/// libpq would wait for a silent database for ever.
std::map<std::string, std::string> defaults_for(const std::string& url) {
  std::map<std::string, std::string> defaults{
      {"connect_timeout", "5"},     {"tcp_user_timeout", "10000"},          {"keepalives_idle", "5"},
      {"keepalives_interval", "1"}, {"target_session_attrs", "read-write"}, {"fallback_application_name", "muster"}};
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
    // The kernel of a frozen backend still answers for it, so only a clock shows that it will not.
    watchdog_ = std::jthread(
        [this, socket = Descriptor(fcntl(connection_.sock(), F_DUPFD_CLOEXEC, 3))](const std::stop_token& done) {
          while (!AbortSignal(done).wait_for(Duration(250)))
            if (Clock::now() > deadline_.load()) {
              silent_ = true;
              shutdown(socket.get(), SHUT_RDWR);
            }
        });
    execute(
        "SET bytea_output = hex; SELECT set_config(name, '0', false) FROM pg_settings WHERE name = "
        "'idle_session_timeout'",
        nullptr);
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
    return rows_of(execute(statement, &values));
  }

  void script(const std::string& statements) override { execute(statements, nullptr); }

  std::string name() const override { return name_; }

 private:
  pqxx::result execute(const std::string& text, const pqxx::params* values) {
    deadline_ = Clock::now() + longest_statement;
    const std::shared_ptr<void> timed(nullptr, [this](void*) { deadline_ = Instant::max(); });
    try {
      pqxx::nontransaction work(connection_);
      return values != nullptr ? work.exec(text, *values) : work.exec(text);
    } catch (const std::exception& error) {
      throw Error(name_ + ": " + (silent_ ? "it has not answered for 15s" : first_line(error)));
    }
  }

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
  std::atomic<Instant> deadline_ = Instant::max();
  std::atomic<bool> silent_ = false;
  std::jthread watchdog_;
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
