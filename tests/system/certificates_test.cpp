
#include "provisioning/provision.hpp"
#include "provisioning/renewal.hpp"
#include "support/check.hpp"
#include "support/federation.hpp"
#include "wire/routes.hpp"

namespace muster::test {
namespace {

namespace fs = std::filesystem;

void renew(const fs::path& kits, const std::string& name, const std::string& valid_for = "365d") {
  const TemporaryFolder post;
  run_ok({{program(), "cert", "request", "--kit", kits / name, "--out", post.path() / "request"}});
  run_ok({{program(), "cert", "sign", post.path() / "request", "--ca", kits / "ca", "--out", post.path() / "answer",
           "--valid-for", valid_for}});
  run_ok({{program(), "cert", "install", post.path() / "answer", "--kit", kits / name}});
}

void await_expiry(const fs::path& kit) {
  wait_until("the certificate expires", [holder = Kit::load(kit).identity] { return !holder.expiry().empty(); });
}

}  // namespace

TEST_CASE("a running server admits a new site whose key was made at the site") {
  Federation federation({.sites = 0});
  const fs::path kits = federation.folder() / "kits";
  const std::string admin_key = read_text(kits / "admin/key.pem");
  federation.add({{"clinic", "north"}}, {"clinic"});
  CHECK(read_text(kits / "admin/key.pem") == admin_key);
  CHECK_FALSE(fs::exists(kits / "clinic/key.pem"));
  CHECK_HAS(muster({"site", "start", "--kit", kits / "clinic"}).err, "has no certificate yet");
  renew(kits, "clinic");
  for (const auto& entry : fs::recursive_directory_iterator(kits / "ca"))
    if (entry.is_regular_file() && entry.path().filename() != "ca-key.pem")
      CHECK(read_text(entry).find("PRIVATE") == std::string::npos);
  CHECK_HAS(muster({"cert", "list", "--ca", kits / "ca"}).out, "clinic");

  fs::remove_all(kits / "ca");
  federation.start("clinic");
  CHECK(federation.run_job(simple_job("type: shift", 1)).summary["state"] == "completed");
}

TEST_CASE("a request gets no rights beyond the project's, and a certificate fits only its own kit") {
  const Federation federation({.sites = 2, .start = false});
  const Federation other({.sites = 1, .start = false});
  const fs::path paper = federation.folder() / "paper";
  const Authority authority(federation.kit("ca"));
  Kit kit = Kit::load(federation.kit("site-1"));
  const auto answer = [&](const Kit& asker, const Authority& signer) {
    write_file(paper, request_certificate(asker).pem);
    write_file(paper, sign_request(signer, paper, {}).pem);
  };
  Kit greedy = kit;
  greedy.identity.role = Role::project_admin;
  CHECK_FAILS(answer(greedy, authority), "another role, organisation or edge");
  greedy.identity.name = "stranger";
  CHECK_FAILS(answer(greedy, authority), "stranger is not in this project");
  answer(kit, Authority(other.kit("ca")));
  CHECK_FAILS(install_certificate(kit, paper), "not valid for this project");
  answer(Kit::load(other.kit("site-1")), authority);
  CHECK_FAILS(install_certificate(kit, paper), "a key that this kit does not have");
  answer(kit, authority);
  CHECK_FAILS(install_certificate(Kit::load(federation.kit("site-2")), paper), "is for the site site-1");
  CHECK_HAS(muster({"cert", "request", "--kit", kit.folder, "--out", kit.key_file()}).err, "exists");

  CHECK(request_certificate(greedy).fingerprint == request_certificate(kit).fingerprint);
  const Kit second = Kit::load(federation.kit("site-2"));
  const std::string pending = request_certificate(second).fingerprint;
  CHECK(request_certificate(second, true).fingerprint != pending);
  provision({.name = "test", .servers = kit.servers, .clients = {kit.identity}}, federation.folder() / "kits");
  CHECK_FAILS(authority.member("site-2"), "site-2 is not in this project");

  // As after a crash halfway through an installation.
  write_file(kit.certificate_file(), read_text(paper));
  kit = Kit::load(kit.folder);
  CHECK(kit.verify(read_text(paper), "x", kit.sign("x")).name == "site-1");
  request_certificate(kit);
  CHECK(kit.verify(read_text(paper), "x", Kit::load(kit.folder).sign("x")).name == "site-1");
}

TEST_CASE("certificates that are renewed mid-job cost no round, and the old ones then expire unnoticed") {
  Federation federation({.sites = 1, .start = false});
  const fs::path kits = federation.folder() / "kits";
  for (const char* name : {"server", "site-1", "lead"}) renew(kits, name, "8s");
  fs::copy(kits / "site-1", kits / "old");
  federation.start("server");
  federation.start("site-1");
  const Ran submitted =
      federation.admin({"job", "submit", federation.job(simple_job("type: shift, delay: 50ms", 1, 100'000))}, "lead");
  CHECK_HAS(submitted.err, "warning: the certificate of lead expires on 20");
  const std::string id = submitted.out.substr(0, 12);
  federation.await_running(id, 1);
  federation.await_log("site-1", "the certificate of site-1 expires on 20");
  federation.await_log("server", "the certificate of server expires on 20");
  CHECK_HAS(federation.admin({"cert", "list"}).out, "valid, expires soon");
  Client old(Kit::load(kits / "old"));
  old.call(route::hello, {});

  for (const char* name : {"server", "site-1"}) renew(kits, name);
  await_expiry(kits / "lead");
  const std::string ended =
      "the certificate of site-1 expired on " + format_time(Kit::load(kits / "old").identity.expires);
  CHECK_FAILS(old.call(route::hello, {}), ended);
  CHECK_FAILS(old.call(route::hello, {}), ended);
  // The site starts on the job again, whose submitter's certificate has expired by now.
  federation.stop("site-1");
  const int round = federation.status(id)["round"];
  federation.start("site-1");
  federation.await(id, "the job goes on", [&](const Json& job) { return job["round"] > round + 2; });
  for (const Json& attempt : federation.download(id).rounds) CHECK(attempt["result"] == "ok");
}

TEST_CASE("a server's expired certificate is named with its date") {
  Federation federation({.sites = 0});
  renew(federation.folder() / "kits", "server", "2s");
  await_expiry(federation.kit("server"));
  CHECK_HAS(
      federation.admin({"job", "list"}).err,
      "the certificate of server expired on " + format_time(Kit::load(federation.kit("server")).identity.expires));
}

TEST_CASE("a certificate issued after a revocation is admitted") {
  Federation federation({.sites = 1});
  federation.admin({"cert", "revoke", "site-1"});
  CHECK_HAS(federation.admin({"cert", "revoke", "admin"}).err, "your own certificate");
  renew(federation.folder() / "kits", "site-1");
  CHECK(federation.run_job(simple_job("type: shift", 1)).summary["state"] == "completed");
}

TEST_CASE("a server can have a long name and addresses of both kinds, and listen on another port than it advertises") {
  const TemporaryFolder folder;
  const std::string long_name = std::string(50, 'a') + "." + std::string(41, 'b') + ".invalid";
  provision({.name = "p",
             .servers = {{"server", {long_name, "::1", "127.0.0.1"}, 443}},
             .clients = {{"admin", "", Role::project_admin}}},
            folder.path());
  const Endpoint actual{"127.0.0.1", Listener({"127.0.0.1"}, 0).port()};
  const Process server(
      {.command = {program(), "server", "start", "--kit", folder.path() / "server", "--listen", actual.text()},
       .err = folder.path() / "log"});
  wait_until("it listens", [&] {
    return fs::exists(folder.path() / "log") && read_text(folder.path() / "log").find("serving") != std::string::npos;
  });
  const TlsContext tls(Kit::load(folder.path() / "admin"));
  for (const std::string& host : Names{long_name, "::1", "127.0.0.1"})
    CHECK(TlsStream(tls, dial(actual)).connect(host).name == "server");
  CHECK_FAILS(TlsStream(tls, dial(actual)).connect("other.invalid"), "it is for " + long_name + ", ::1, 127.0.0.1");
}

}  // namespace muster::test
