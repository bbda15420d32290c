#include "core/plugins/catalog.hpp"
#include "support/check.hpp"
#include "support/federation.hpp"

namespace muster::test {

namespace {

/// Muster, installed apart from its source and its build folder.
struct Installed {
  Installed() { run_ok({.command = {MUSTER_CMAKE, "--install", install_prefix(), "--prefix", prefix}}); }

  std::string cmake(Names arguments) const {
    arguments.insert(arguments.begin(), MUSTER_CMAKE);
    return run_ok({.command = arguments,
                   .folder = project,
                   .environment = {{"CXX", MUSTER_CXX}, {"CMAKE_GENERATOR", MUSTER_GENERATOR}}});
  }

  void build_project() const {
    cmake({"-B", "build", "-DCMAKE_PREFIX_PATH=" + prefix.string()});
    CHECK(cmake({"--build", "build", "--verbose"}).find(install_prefix().parent_path().string() + "/") ==
          std::string::npos);
  }

  const std::filesystem::path source = MUSTER_SOURCE;
  TemporaryFolder folder;
  std::filesystem::path prefix = folder.path() / "a prefix";
  std::filesystem::path project = folder.path() / "a project";
};

}  // namespace

TEST_CASE_FIXTURE(
    Installed, "the output of `plugin new` builds against an installation alone, passes its test, and runs over TLS") {
  run_ok({.command = {prefix / "bin" / "muster", "plugin", "new", project}});
  CHECK_HAS(read_text(project / "job" / "job.yml"), "type: a_project.clamp");
  build_project();
  CHECK_HAS(cmake({"--build", "build", "--target", "test"}), "100% tests passed");

  Federation federation({.sites = 2,
                         .site_yaml = "plugins: []\npolicy: {job_code: allow}",
                         .server_yaml = "plugins: []",
                         .program = prefix / "bin" / "muster"});
  const std::string id = federation.submit(project / "job", {"sites.min=2"});
  federation.await_end(id);
  CHECK(values_of(federation.download(id).model().at("t0")) == Numbers(4, 7));
  const std::string mapped =
      run_ok({.command = {"cat", fmt::format("/proc/{}/maps", federation.process("server").id())}});
  CHECK(mapped.find(install_prefix().string() + "/") == std::string::npos);
}

TEST_CASE_FIXTURE(Installed, "the guide's controller passes the guide's test, which has no socket, process or thread") {
  const std::string guide = read_text(source / "docs/plugin-reference.md");
  const auto code_with = [&](const std::string& words) {
    const std::size_t at = guide.find(words);
    REQUIRE(at != std::string::npos);
    const std::size_t begin = guide.rfind("```cpp\n", at) + 7;
    return guide.substr(begin, guide.find("```", at) - begin);
  };
  write_file(project / "plugin.cpp", code_with("class Quorum"));
  write_file(project / "test.cpp", code_with("muster::ControllerKit kit("));
  write_file(project / "no_sockets.cpp", file_bytes(source / "tests/plugins/no_sockets.cpp"));
  write_file(project / "CMakeLists.txt", std::string(R"(cmake_minimum_required(VERSION 3.25)
project(acme CXX)
find_package(muster REQUIRED)
muster_add_plugin(acme plugin.cpp)
add_executable(acme_test test.cpp no_sockets.cpp)
target_link_libraries(acme_test PRIVATE muster::testing)
)"));
  build_project();
  run_ok({.command = {project / "build/acme_test", project / "build/acme.so"}});
}

TEST_CASE_FIXTURE(Installed, "the example fraud builds against an installation, and passes its tests") {
  run_ok({.command = {prefix / "bin" / "muster", "job", "new", project, "--from", "fraud"}});
  std::filesystem::remove_all(project / "plugins");
  build_project();
  CHECK_HAS(cmake({"--build", "build", "--target", "test"}), "100% tests passed");
}

TEST_CASE_FIXTURE(Installed, "a plugin adds a kind of task, with a dataset option and a masked sum of its own") {
  copy_files(source / "tests/plugins/census", project);
  build_project();
  CHECK_HAS(cmake({"--build", "build", "--target", "test"}), "100% tests passed");
  const std::string plugins = fmt::format("plugins: [{:?}]\n", (project / "build" / "census.so").string());
  const std::string site = plugins + "datasets: {people: {format: csv, label: y, train: people.csv}}\n";
  Federation federation({.sites = 3,
                         .site_yaml = site + "policy: {require_secure_aggregation: true, min_count: 2}",
                         .server_yaml = plugins,
                         .program = prefix / "bin" / "muster"});
  write_file(federation.kit("site-1") / "people.csv", std::string("age,y\n70,0\n30,1\n81,0\n"));
  write_file(federation.kit("site-2") / "people.csv", std::string("age,y\n66,0\n65,1\n"));
  write_file(federation.kit("site-3") / "people.csv", std::string("age,y\n90,0\n91,1\n92,0\n12,1\n"));
  const std::filesystem::path job = federation.job(R"(name: census
sites: {min: 3}
server: {controllers: [{type: census.total, rounds: 1000000, secure_aggregation: {threshold: 3}}]}
site: {executors: [{tasks: count, type: census.count, registry: people, above: 65}]}
)");
  const auto audited = [&](const std::string& id, const std::string& task) {
    return std::ranges::count_if(federation.audit("site-1"), [&](const Json& entry) {
      return entry.value("job", "") == id && entry.value("task", "") == task;
    });
  };

  const std::string id = federation.submit(job);
  const auto await_total = [&](int total) {
    federation.await(id, "the total is right",
                     [&](Json status) { return status["metrics"]["census"]["total"] == total; });
  };
  await_total(6);
  CHECK(audited(id, "secure.masked") > 0);
  const auto retune = [&](const std::string& change) {
    return federation.admin({"job", "retune", id, "--set", change});
  };
  CHECK_HAS(retune("site.executors.0.registry=other").err, "of census.count, it can set only above");
  CHECK(retune("site.executors.0.above=80").code == 0);
  await_total(4);
  federation.admin({"job", "abort", id});

  for (const auto& [policy, reason] : std::map<std::string, std::string>{
           {"datasets: [other]", "the dataset \"people\" is not in policy.datasets of site.yml"},
           {"privacy_budget: {people: {epsilon: 1}}",
            "the dataset \"people\" has a privacy budget, which cannot cover census.total"}}) {
    federation.configure("site-1", fmt::format("{}policy: {{{}}}", site, policy));
    federation.await_sites(3);
    const Json status = federation.await_end(federation.submit(job));
    CHECK_HAS(status["reason"].get<std::string>(), "site-1 refused the job: " + reason);
    CHECK(audited(status["id"], "count") == 0);
    CHECK_HAS(federation
                  .admin({"site", "inspect", status["id"], "--out", folder.path() / status["id"].get<std::string>()},
                         "site-1")
                  .out,
              "refuses it: " + reason);
    CHECK(read_text(federation.kit("site-1") / "workspace/jobs" / status["id"].get<std::string>() / "job.log")
              .find("the census begins") == std::string::npos);
  }
  CHECK_HAS(read_text(federation.kit("site-1") / "workspace/jobs" / id / "job.log"), "the census begins");
}

}  // namespace muster::test
