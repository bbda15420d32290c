#include <openssl/pem.h>

#include "provisioning/renewal.hpp"
#include "support/check.hpp"
#include "support/federation.hpp"
#include "wire/keyring.hpp"

namespace muster::test {
namespace {

namespace fs = std::filesystem;

/// Has the authority sign the kit's certificate again, as it would have with a clock that is off by `skew`.
void skew_certificate(const Federation& federation, const std::string& name, std::chrono::seconds skew) {
  const fs::path file = federation.kit(name) / "cert.pem";
  const openssl::Certificate certificate = openssl::load_certificate(file);
  X509_gmtime_adj(X509_getm_notBefore(certificate.get()), (skew - openssl::clock_slack).count());
  REQUIRE(X509_sign(certificate.get(), openssl::load_key(federation.kit("ca") / "ca-key.pem").get(), EVP_sha256()) > 0);
  write_file(file, openssl::pem_of(*certificate));
}

void replace_key(const Federation& federation, const std::string& name) {
  const TemporaryFolder post;
  run_ok(
      {{program(), "cert", "request", "--new-key", "--kit", federation.kit(name), "--out", post.path() / "request"}});
  run_ok({{program(), "cert", "sign", post.path() / "request", "--ca", federation.kit("ca"), "--out",
           post.path() / "answer"}});
  run_ok({{program(), "cert", "install", post.path() / "answer", "--kit", federation.kit(name)}});
}

bool knows_of(const Federation& federation, const std::string& site, const std::string& revoked) {
  const Kit kit = Kit::load(federation.kit(site));
  kit.keyring->revocations().keep_in(federation.kit(site) / "workspace");
  return !kit.keyring->revocations().ids_for(revoked).empty();
}

}  // namespace

TEST_CASE("a revocation bars every earlier certificate and no later one, whatever the clocks say") {
  Federation federation({.sites = 0});
  replace_key(federation, "lead");
  skew_certificate(federation, "lead", std::chrono::minutes(5));
  fs::copy(federation.kit("lead"), federation.kit("stolen"));
  REQUIRE(federation.admin({"cert", "revoke", "lead", "--force"}).code == 0);
  CHECK_HAS(federation.admin({"job", "list"}, "lead").err, "the certificate of lead was revoked");

  replace_key(federation, "lead");
  skew_certificate(federation, "lead", -std::chrono::days(30));
  CHECK(federation.admin({"job", "list"}, "lead").code == 0);
  CHECK_HAS(federation.admin({"job", "list"}, "stolen").err, "was revoked");
  CHECK(federation.admin({"cert", "list"}).out.find("revoked") == std::string::npos);

  REQUIRE(federation.admin({"cert", "revoke", "lead", "--force"}).code == 0);
  CHECK_HAS(federation.admin({"job", "list"}, "lead").err, "was revoked");
}

TEST_CASE("a site keeps the revocations that it has heard of, and tells a server that has forgotten them") {
  Federation federation({.sites = 2, .via = {{"edge-1", ""}, {"site-2", "edge-1"}}});
  REQUIRE(federation.admin({"cert", "revoke", "lead", "--force"}).code == 0);
  for (const char* site : {"site-1", "site-2"})
    wait_until("the site has heard", [&] { return knows_of(federation, site, "lead"); });

  for (const char* name : {"server", "edge-1", "site-1", "site-2"}) federation.stop(name);
  for (const char* name : {"server", "edge-1"}) fs::remove_all(federation.kit(name) / "workspace");
  federation.start("server");
  const Ran submitted = federation.admin({"job", "submit", federation.job(simple_job("type: shift", 2))}, "lead");
  REQUIRE_MESSAGE(submitted.code == 0, submitted.err);
  const std::string id = submitted.out.substr(0, 12);
  CHECK_HAS(federation.admin({"site", "inspect", id, "--out", federation.folder() / "inspected"}, "site-1").err,
            "the certificate of lead was revoked");

  for (const char* name : {"edge-1", "site-2"}) federation.start(name);
  CHECK_HAS(federation.await(id, "it is paused", [](const Json& job) { return job["state"] == "paused"; })["reason"],
            "the certificate of lead was revoked");
  REQUIRE(federation.admin({"cert", "revoke", "member", "--force"}).code == 0);
  wait_until("the site has the server's new list", [&] { return knows_of(federation, "site-2", "member"); });
}

TEST_CASE("a server whose key is stolen is revoked and gets another, under the same authority") {
  Federation federation({.sites = 2});
  federation.stop("site-2");
  fs::create_directory(federation.kit("server-thief"));
  for (const char* file : {"kit.yml", "ca.pem", "cert.pem", "key.pem"})
    fs::copy(federation.kit("server") / file, federation.kit("server-thief"));

  const Ran revoked = federation.admin({"cert", "revoke", "server"});
  REQUIRE_MESSAGE(revoked.code == 0, revoked.err);
  federation.await_log("site-1", "the certificate of server was revoked");
  CHECK_HAS(federation.admin({"job", "list"}).err, "the certificate of server was revoked");
  // A site that was offline gets the list by hand.
  CHECK(muster({"cert", "deliver", federation.kit("admin") / "revocations.pem", "--kit", federation.kit("site-2")})
            .code == 0);

  replace_key(federation, "server");
  federation.start("site-2");
  CHECK(federation.run_job(simple_job("type: shift", 2)).summary["state"] == "completed");

  federation.stop("server");
  const Process thief({.command = {program(), "server", "start", "--kit", federation.kit("server-thief")},
                       .err = federation.folder() / "thief.log"});
  for (const char* site : {"site-1", "site-2"})
    wait_until("the site has met the thief", [&] {
      return muster({"site", "check", "--kit", federation.kit(site)})
                 .out.find("the certificate of server was revoked") != std::string::npos;
    });
  CHECK(read_text(federation.folder() / "thief.log").find("is connected") == std::string::npos);
}

TEST_CASE("the authority revokes with no server, and only it and project admins in good standing can") {
  Federation federation({.sites = 1});
  const Federation other({.sites = 1, .start = false});
  const auto list_by = [&](const std::string& signer, const std::string& name) {
    const auto own = Kit::load(federation.kit(signer)).keyring->own();
    return Revocations::sign(name, *own->key, own->pem);
  };
  const Kit site = Kit::load(federation.kit("site-1"));
  Revocations& known = site.keyring->revocations();
  CHECK_HAS(known.add(list_by("lead", "admin")).faults.at(0), "lead, who is no project admin");
  CHECK_HAS(known.add(Revocations::read(Authority(other.kit("ca")).revoke("site-1"))).faults.at(0),
            "not signed by this project's");
  CHECK(known.add(list_by("admin", "member")).faults.empty());

  CHECK_HAS(muster({"cert", "revoke", "laed", "--ca", federation.kit("ca")}).err, "did you mean \"lead\"");
  const fs::path file = federation.kit("ca") / "revocations.pem";
  CHECK(muster({"cert", "revoke", "lead", "--ca", federation.kit("ca")}).out == file.string() + "\n");
  CHECK(federation.admin({"job", "list"}, "lead").code == 0);
  CHECK(federation.admin({"cert", "deliver", file}).code == 0);
  CHECK_HAS(federation.admin({"job", "list"}, "lead").err, "was revoked");
  wait_until("the site has heard", [&] { return knows_of(federation, "site-1", "lead"); });

  CHECK(known.add(Revocations::read(Authority(federation.kit("ca")).revoke("admin"))).faults.empty());
  CHECK_HAS(known.add(list_by("admin", "server")).faults.at(0), "the certificate of admin was revoked");
  CHECK(known.ids_for("member").size() == 1);

  write_file(federation.kit("member") / "revocations.pem", read_text(file).substr(0, 100));
  CHECK_HAS(federation.admin({"job", "list"}, "member").err, "is not a list of revocations, or is damaged");
}

}  // namespace muster::test
