#include <set>

#include "server/api/routes.hpp"
#include "support/check.hpp"
#include "support/federation.hpp"
#include "wire/routes.hpp"

namespace muster::test {
namespace {

using Callers = std::set<std::string>;

/// Anything but a refusal of the caller counts as being let through.
bool let_through(const Federation& federation, const std::string& caller, std::string_view path,
                 const std::string& control) {
  try {
    Client(Kit::load(federation.kit(caller))).call(path, {control});
  } catch (const Refusal& refusal) {
    return refusal.status != HttpStatus::forbidden;
  } catch (const InputError&) {
    return true;
  }
  return true;
}

}  // namespace

TEST_CASE("every route lets through exactly the roles that the table of rights gives it") {
  Federation federation({.sites = 1, .start = false, .via = {{"edge-1", ""}}});
  federation.add({{"other-lead", "south", Role::lead},
                  {"north-admin", "north", Role::org_admin},
                  {"gone", "south", Role::project_admin},
                  {"gone-site", "north"},
                  {"target", "south"}});
  federation.start("server");
  Client(Kit::load(federation.kit("target"))).call(route::hello, {});
  for (const char* name : {"gone", "gone-site"})
    REQUIRE(federation.admin({"cert", "revoke", name, "--force"}).code == 0);

  const Callers site{"site-1"};
  const Callers below{"site-1", "edge-1"};
  const Callers admins{"admin", "lead", "other-lead", "org_admin", "north-admin", "member"};
  const Callers of_the_job{"admin", "lead", "org_admin"};
  const Callers of_the_site{"admin", "org_admin"};
  std::map<std::string_view, Callers> expected{{route::heartbeat, below},
                                               {route::other_protocol, below},
                                               {route::report, below},
                                               {route::fetch, below},
                                               {route::more_tensors, below},
                                               {route::result, below},
                                               {route::shared_result, site},
                                               {route::hello, below},
                                               {route::inspect, site},
                                               {route::bundle, {}},  // only for a site that has been given the job
                                               {route::assignments, {"edge-1"}},
                                               {route::news, {"edge-1"}},
                                               {route::sites, admins},
                                               {route::certificates, admins},
                                               {route::jobs, admins},
                                               {route::status, admins},
                                               {route::watch, admins},
                                               {route::logs, admins},
                                               {route::stats, admins},
                                               {route::submit, {"admin", "lead", "other-lead"}},
                                               {route::abort, of_the_job},
                                               {route::abort_task, of_the_job},
                                               {route::pause, of_the_job},
                                               {route::resume, of_the_job},
                                               {route::retune, of_the_job},
                                               {route::download, of_the_job},
                                               {route::source, of_the_job},
                                               {route::remove, of_the_job},
                                               {route::disable, of_the_site},
                                               {route::enable, of_the_site},
                                               {route::revoke, {"admin"}},
                                               {route::drain, {"admin"}},
                                               {route::servers, admins},
                                               {route::rounds, admins},
                                               {route::forward, {"server"}},
                                               {route::tensors, {"server"}}};

  Callers everyone = admins;
  everyone.insert({"site-1", "edge-1", "gone", "gone-site", "server"});
  expected[route::revocations] = everyone;
  const std::filesystem::path job = federation.job(simple_job("type: shift", 5));
  for (const std::string_view path : route_paths()) {
    INFO(path);
    REQUIRE(expected.contains(path));
    proto::JobRequest request;
    request.set_job(federation.admin({"job", "submit", job}, "lead").out.substr(0, 12));
    request.set_name(path == route::revoke ? "nobody" : "target");
    proto::Heartbeat beat;
    beat.set_first(true);
    Callers through;
    for (const std::string& caller : everyone)
      if (let_through(federation, caller, path,
                      path == route::heartbeat ? beat.SerializeAsString() : request.SerializeAsString()))
        through.insert(caller);
    CHECK(Names(through.begin(), through.end()) == Names(expected.at(path).begin(), expected.at(path).end()));
  }
  CHECK(expected.size() == route_paths().size());
  CHECK_FAILS(Client(Kit::load(federation.kit("admin"))).call("/v1/other", {}), "there is no route");
}

TEST_CASE("revoking and disabling cut a connection that is open, outlast a restart, and are audited") {
  Federation federation({.sites = 2});
  Client lead(Kit::load(federation.kit("lead")));
  Client site(Kit::load(federation.kit("site-1")));
  lead.call(route::jobs, {});
  site.call(route::hello, {});
  CHECK_HAS(federation.admin({"site", "disable", "site-1"}, "org_admin").err, "may not use");
  CHECK_HAS(federation.admin({"site", "disable", "stie-1"}).err, "did you mean \"site-1\"");
  CHECK_HAS(federation.admin({"cert", "revoke", "laed"}).err, "did you mean \"lead\"? Give --force");
  CHECK_HAS(federation.admin({"cert", "revoke", "laed", "--force"}).out, "revoked every certificate");
  CHECK(federation.admin({"cert", "revoke", "lead"}).code == 0);
  CHECK(federation.admin({"site", "disable", "site-1"}).out == "site-1 is disabled\n");
  for (const bool restarted : {false, true}) {
    if (restarted) {
      federation.kill("server");
      federation.start("server");
    }
    CHECK_FAILS(lead.call(route::jobs, {}), "the certificate of lead was revoked on 20");
    CHECK_FAILS(site.call(route::hello, {}), "site-1 is disabled");
    CHECK_HAS(federation.admin({"site", "list"}).out, "site-1  north  disabled");
  }
  federation.await_log("site-1", "site-1 is disabled");
  const std::string id = federation.submit(federation.job(simple_job("type: shift", 2)));
  CHECK(federation.status(id)["state"] == "queued");
  CHECK(federation.admin({"site", "enable", "site-1"}).code == 0);
  CHECK(federation.await_end(id)["state"] == "completed");

  std::set<std::string> audited;
  for (const Json& entry : federation.audit("server"))
    audited.insert(fmt::format("{} {} {} {}", entry["who"].get<std::string>(), entry["action"].get<std::string>(),
                               entry.value("name", entry.value("job", "-")), entry["outcome"].get<std::string>()));
  for (const std::string& entry :
       Names{"admin certificate/revoke lead ok", "org_admin site/disable site-1 refused", "lead jobs - refused",
             "admin job/submit " + id + " ok", "server job/end " + id + " completed"})
    CHECK_MESSAGE(audited.contains(entry), entry);
}

TEST_CASE("a site can neither answer for another nor get a job that it is not part of") {
  Federation federation({.sites = 2, .start = false});
  federation.start("server");
  federation.start("site-1");
  const std::string id =
      federation.submit(federation.job(simple_job("type: shift, delay: 1h", 1)), {"sites.only=[site-1]"});
  federation.await_running(id, 1);
  proto::Fetch fetch;
  fetch.set_job(id);
  const auto fetch_as = [&](const char* site) {
    proto::FetchReply reply;
    Client(Kit::load(federation.kit(site))).call(route::fetch, {fetch.SerializeAsString()}, [&](Incoming& message) {
      reply = message.parse<proto::FetchReply>();
    });
    return reply;
  };
  CHECK_FALSE(fetch_as("site-2").has_task());

  Client stranger(Kit::load(federation.kit("site-2")));
  proto::Result forged;
  forged.set_assignment(fetch_as("site-1").task().assignment());
  forged.set_round(1);
  forged.set_site("site-1");
  forged.add_contributors("site-1");
  forged.mutable_peer()->set_job(id);
  CHECK_HAS(stranger.call(route::result, {forged.SerializeAsString()}), "its task was not given to site-2");
  proto::Report report;
  report.set_job(id);
  report.add_leaves()->set_site("site-1");
  stranger.call(route::report, {report.SerializeAsString()});
  CHECK(federation.status(id)["tasks"].contains("site-1"));

  proto::JobRequest request;
  request.set_job(id);
  for (const auto path : {route::bundle, route::inspect})
    CHECK_FAILS(stranger.call(path, {request.SerializeAsString()}), "site-2 is not part of job");
}

TEST_CASE("a site refuses a job whose files were changed on the server's disk") {
  Federation federation({.sites = 2, .start = false});
  federation.start("server");
  federation.start("site-1");
  const std::filesystem::path job = federation.job(simple_job("type: shift, delay: 1h", 1));
  write_file(job / "notes.txt", std::string(100'000, 'a'));
  const std::string id = federation.submit(job, {"include=notes.txt"});
  federation.await_running(id, 1);
  const auto stored =
      std::filesystem::directory_iterator(federation.kit("server") / "workspace/jobs" / id / "submission")->path();
  std::string contents = read_text(stored);
  write_file(stored, contents.replace(contents.find("1h"), 2, "2h"));
  federation.start("site-2");
  federation.await_log("server", "site-2 refused the job: job.yml does not match its digest");
}

TEST_CASE("a retune counts only if someone who may control the job signed it") {
  const Federation federation({.sites = 0, .start = false});
  const auto kit = [&](const char* name) { return Kit::load(federation.kit(name)); };
  const auto retuned = [&](const char* signer, const std::string& change) {
    proto::Bundle bundle = sign_bundle(kit("admin"), {}, {});
    *bundle.add_retunes() = sign_retune(kit(signer), read_bundle(bundle).id, 1, {change});
    return verify_bundle(kit("member"), bundle);
  };
  CHECK(retuned("admin", "site.executors.0.epochs=2").retunes == 1);
  CHECK_FAILS(retuned("admin", "site.executors.0.dataset=other"), "a retune cannot set");
  for (const char* signer : {"server", "lead", "org_admin", "member"})
    CHECK_FAILS(retuned(signer, "site.executors.0.epochs=2"), "may not control a job of admin");
  CHECK_FAILS(verify_bundle(kit("member"), sign_bundle(kit("org_admin"), {}, {})), "may not submit");
}

}  // namespace muster::test
