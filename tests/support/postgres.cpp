#include "support/postgres.hpp"

#include <csignal>

#include <fmt/format.h>
#include <unistd.h>

#include "store/sql.hpp"
#include "wire/socket.hpp"

namespace muster::test {

Postgres& Postgres::shared() {
  static Postgres postgres;
  return postgres;
}

Postgres::Postgres() : port_(Listener({"127.0.0.1"}, 0).port()) {
  write_file(folder_.path() / "password", std::string(password));
  run("initdb", {"--no-sync", "--locale=C", "--username=muster", "--auth=scram-sha-256", "--pwfile=password", "data"});
  start();
}

ProcessOptions Postgres::command(const std::string& program, const std::vector<std::string>& arguments) const {
  const char* programs = secure_getenv("MUSTER_TEST_POSTGRES");
  if (programs == nullptr) throw Error("set MUSTER_TEST_POSTGRES to the folder of initdb, as `./dev test` does");
  ProcessOptions options{.folder = folder_.path()};
  // It refuses to run as root. In a user namespace root has another number, and can still read its own files.
  if (geteuid() == 0) options.command = {"unshare", "--map-user=1", "--map-group=1"};
  options.command.push_back(fmt::format("{}/{}", programs, program));
  options.command.insert(options.command.end(), arguments.begin(), arguments.end());
  return options;
}

void Postgres::run(const std::string& program, const std::vector<std::string>& arguments) const {
  run_ok(command(program, arguments));
}

std::string Postgres::url(const std::string& database) const {
  return fmt::format("postgresql://muster:{}@127.0.0.1:{}/{}", password, port_, database);
}

void Postgres::start() {
  ProcessOptions options =
      command("postgres", {"-D", "data", "-h", "127.0.0.1", "-p", std::to_string(port_), "-k", ""});
  options.err = folder_.path() / "log";
  process_.emplace(options);
  wait_until("PostgreSQL answers", [&] {
    if (process_->wait_for({})) throw Error("PostgreSQL did not start: " + read_text(options.err));
    try {
      return connect_postgres(url("postgres")) != nullptr;
    } catch (const Error&) {
      return false;
    }
  });
}

void Postgres::crash() {
  if (!process_) return;
  process_->signal(SIGQUIT);
  process_->wait();
  process_.reset();
}

std::string Postgres::create_database() {
  const std::string name = fmt::format("test{}", ++databases_);
  connect_postgres(url("postgres"))->script("CREATE DATABASE " + name);
  return url(name);
}

}  // namespace muster::test
