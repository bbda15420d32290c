#include "core/job/catalog.hpp"
#include "support/check.hpp"
#include "support/federation.hpp"

namespace muster::test {

TEST_CASE("the output of `plugin new` builds against an installation alone, passes its test, and runs over TLS") {
  const TemporaryFolder folder;
  const std::filesystem::path prefix = folder.path() / "a prefix";
  const std::filesystem::path project = folder.path() / "a project";
  run_ok({.command = {MUSTER_CMAKE, "--install", install_prefix(), "--prefix", prefix}});
  run_ok({.command = {prefix / "bin" / "muster", "plugin", "new", project}});
  CHECK_HAS(read_text(project / "job" / "job.yml"), "type: a_project.clamp");
  const auto cmake = [&](Names arguments) {
    arguments.insert(arguments.begin(), MUSTER_CMAKE);
    return run_ok({.command = arguments,
                   .folder = project,
                   .environment = {{"CXX", MUSTER_CXX}, {"CMAKE_GENERATOR", MUSTER_GENERATOR}}});
  };
  cmake({"-B", "build", "-DCMAKE_PREFIX_PATH=" + prefix.string()});
  CHECK(cmake({"--build", "build", "--verbose"}).find(install_prefix().parent_path().string() + "/") ==
        std::string::npos);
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

}  // namespace muster::test
