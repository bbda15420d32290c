#include "provisioning/provision.hpp"
#include "support/check.hpp"
#include "support/federation.hpp"
#include "wire/routes.hpp"

namespace muster::test {

namespace fs = std::filesystem;

// A client with no certificate at all is in tests/interop, where Python's TLS plays it.

TEST_CASE("a client from another authority is refused, even one that trusts the server") {
  Federation federation({.sites = 0});
  const Federation other({.sites = 0, .start = false});
  Kit stranger = Kit::load(other.kit("admin"));
  stranger.servers.at(0).port = federation.port();
  CHECK_FAILS(Client(stranger).call(route::jobs, {}), "the peer's certificate is not valid for this project");

  fs::copy_file(federation.kit("admin") / "ca.pem", stranger.authority_file(), fs::copy_options::overwrite_existing);
  stranger.keyring = Kit::load(stranger.folder).keyring;
  CHECK_FAILS(Client(stranger).call(route::jobs, {}), "the peer does not trust this kit's authority");
  federation.await_log("server", "the peer's certificate is not valid for this project");
}

TEST_CASE("an admin's role decides which jobs it can submit and control") {
  Federation federation({.sites = 1});
  const fs::path job = federation.job(simple_job("type: shift", 5));
  const std::string admins = federation.submit(job);
  const std::string leads = federation.admin({"job", "submit", job}, "lead").out.substr(0, 12);
  CHECK(federation.admin({"job", "status", admins}, "member").code == 0);
  CHECK_HAS(federation.admin({"job", "submit", job}, "member").err, "may not use");
  CHECK_HAS(federation.admin({"job", "abort", leads}, "member").err, "may not use");
  CHECK_HAS(federation.admin({"job", "abort", admins}, "lead").err, "on a job of admin");
  CHECK_HAS(federation.admin({"job", "abort", admins}, "org_admin").err, "on a job of admin");
  CHECK(federation.admin({"job", "abort", leads}, "org_admin").code == 0);
  CHECK(federation.admin({"job", "delete", leads}, "lead").code == 0);
  CHECK_HAS(federation.admin({"job", "list"}, "site-1").err, "this needs an admin's kit");
}

TEST_CASE("a server is refused unless its certificate has the name that was dialled") {
  const TemporaryFolder folder;
  const std::uint16_t port = Listener({"127.0.0.1"}, 0).port();
  std::string certified = "localhost";
  std::string dialled = "127.0.0.1";
  SUBCASE("an address is not its name") {}
  SUBCASE("a name is not its address") { std::swap(certified, dialled); }
  provision({.name = "p",
             .servers = {{"server", {certified}, port}},
             .clients = {{"site-1"}, {"admin", "", Role::project_admin}}},
            folder.path());
  const Process server({.command = {program(), "server", "start", "--kit", folder.path() / "server"},
                        .err = folder.path() / "server.log"});
  wait_until("the certified name works",
             [&] { return muster({"job", "list", "--kit", folder.path() / "admin"}).code == 0; });

  std::string kit = read_text(folder.path() / "site-1" / "kit.yml");
  write_file(folder.path() / "site-1" / "kit.yml", kit.replace(kit.find(certified), certified.size(), dialled));
  write_file(folder.path() / "site.log", std::string());
  const Process site(
      {.command = {program(), "site", "start", "--kit", folder.path() / "site-1"}, .err = folder.path() / "site.log"});
  wait_until("the site says why", [&] { return read_text(folder.path() / "site.log").ends_with("\n"); });
  CHECK_HAS(read_text(folder.path() / "site.log"),
            "the server's certificate is not for " + dialled + "; it is for " + certified);
  CHECK(muster({"site", "list", "--json", "--kit", folder.path() / "admin"}).out == "[]\n");
}

TEST_CASE("a site may start before its server, says why it cannot connect, and both stop cleanly") {
  Federation federation({.sites = 1, .server_yaml = "site_timeout: 1h", .start = false});
  federation.start("site-1");
  federation.await_log("site-1", "Connection refused (is the server running?)");
  federation.start("server");
  federation.await_sites(1);
  CHECK_HAS(federation.admin({"site", "list"}).out, "site-1  north  online");
  CHECK(federation.stop("site-1").ok());
  federation.await_sites(0);
  CHECK(federation.stop("server").ok());
}

TEST_CASE("of two agents with one kit the later has the site, and the earlier says so and takes it back") {
  Federation federation({.sites = 1});
  Process copy({.command = {program(), "site", "start", "--kit", federation.kit("site-1"), "--workspace",
                            federation.folder() / "copy"},
                .err = federation.folder() / "copy.log"});
  federation.await_log("site-1", "another agent has connected with the kit of site-1");
  CHECK(copy.stop(std::chrono::minutes(1)).ok());
  CHECK(federation.run_job(simple_job("type: shift", 1)).summary["state"] == "completed");
}

TEST_CASE("a second process is refused a port or a workspace that is in use") {
  const Federation federation({.sites = 1});
  CHECK_HAS(
      muster({"server", "start", "--kit", federation.kit("server"), "--workspace", federation.folder() / "other"}).err,
      "Address already in use");
  CHECK_HAS(muster({"server", "start", "--kit", federation.kit("server"), "--listen", "127.0.0.1:0"}).err,
            "another server is using");
  CHECK_HAS(muster({"site", "start", "--kit", federation.kit("site-1")}).err, "another site is using");
}

}  // namespace muster::test
