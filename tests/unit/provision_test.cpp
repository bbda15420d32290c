#include "provisioning/provision.hpp"

#include "core/base/file.hpp"
#include "support/check.hpp"
#include "wire/bundle.hpp"
#include "wire/job_files.hpp"

namespace muster::test {
namespace {

namespace fs = std::filesystem;

struct Provisioned {
  Provisioned() { again("[{name: site-1}]"); }
  Names again(const std::string& sites, const std::string& hosts = "[localhost, 127.0.0.1, '::1']",
              const std::string& out = "kits") const {
    write_file(folder.path() / "project.yml", "name: study\nservers: [{name: server, hosts: " + hosts +
                                                  "}]\nadmins: [{name: ada, org: Zürich}]\nsites: " + sites);
    return provision(Project::load(folder.path() / "project.yml"), folder.path() / out).added;
  }
  Kit kit(const std::string& name, const std::string& out = "kits") const {
    return Kit::load(folder.path() / out / name);
  }

  TemporaryFolder folder;
};

}  // namespace

TEST_CASE_FIXTURE(Provisioned, "a kit's identity comes from its certificate, and only its owner can read its key") {
  CHECK(kit("ada").identity.org == "Zürich");
  CHECK(kit("ada").identity.role == Role::project_admin);
  CHECK(kit("site-1").identity.role == Role::site);
  CHECK(kit("site-1").servers.at(0).hosts == Names{"localhost", "127.0.0.1", "::1"});
  for (const char* key : {"ca/ca-key.pem", "server/key.pem", "site-1/key.pem", "ada/key.pem"})
    CHECK(fs::status(folder.path() / "kits" / key).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
}

TEST_CASE_FIXTURE(Provisioned, "provisioning again adds only what is new, and never replaces the authority") {
  const std::string key = read_text(kit("site-1").key_file());
  CHECK(again("[{name: site-1}, {name: site-2}]") == Names{"site-2"});
  CHECK(read_text(kit("site-1").key_file()) == key);
  CHECK_FAILS(again("[{name: site-1}]", "[elsewhere.example]"), "another project name or server address");
  fs::remove_all(folder.path() / "kits" / "ca");
  CHECK_FAILS(again("[{name: site-3}]"), "has kits but no ca folder");
}

TEST_CASE_FIXTURE(Provisioned, "a name or a host that cannot work is refused with its line") {
  CHECK_FAILS(again("[{name: ../escape}]"), "project.yml:4: the name \"../escape\" must have");
  CHECK_FAILS(again("[{name: ada}]"), "two participants are named \"ada\"");
  CHECK_FAILS(again("[{name: ca}]"), "kept for the authority");
  for (const std::string host : {"host:8443", "a,IP:10.0.0.1", "10.0.0", "https://host"})
    CHECK_FAILS(again("[]", "['" + host + "']"),
                "project.yml:2: \"" + host + "\" is neither a host name nor an IP address");
}

TEST_CASE_FIXTURE(Provisioned, "a bundle opens only as an admin of the project signed it") {
  write_file(folder.path() / "job" / "job.yml", std::string("name: a"));
  write_file(folder.path() / "job" / ".DS_Store", std::string("junk"));
  const FileSet files = read_job_folder(folder.path() / "job").carried;
  CHECK(files.list.files_size() == 1);
  proto::Bundle bundle = sign_bundle(kit("ada"), files.list, {"seed=2"});
  const OpenedBundle opened = verify_bundle(kit("site-1"), bundle);
  CHECK(opened.signer.name == "ada");
  CHECK(opened.overrides == Names{"seed=2"});
  CHECK(read_bundle(sign_bundle(kit("ada"), files.list, {"seed=2"})).id != opened.id);

  CHECK_FAILS(unpack_files(opened.files, Bytes::copy_of("name: b"), folder.path() / "out"),
              "job.yml does not match its digest");
  CHECK_FALSE(fs::exists(folder.path() / "out" / "job.yml"));
  bundle.mutable_manifest()->back() = '3';
  CHECK_FAILS(verify_bundle(kit("site-1"), bundle), "the signature does not match");
  CHECK_FAILS(verify_bundle(kit("site-1"), sign_bundle(kit("server"), files.list, {})), "may not submit");
  again("[]", "[localhost]", "others");
  CHECK_FAILS(verify_bundle(kit("site-1"), sign_bundle(kit("ada", "others"), files.list, {})),
              "not valid for this project");
}

TEST_CASE_FIXTURE(Provisioned, "a job's files cannot lead out of its folder") {
  for (const char* path : {"../x", "/tmp/x", "a/../../x", "./plugins/x"}) {
    FileSet files;
    files.add(path, Bytes::copy_of("x"), "digest");
    CHECK_THROWS_AS(read_bundle(sign_bundle(kit("ada"), files.list, {})), InputError);
  }
  write_file(folder.path() / "job" / "job.yml", std::string("name: a"));
  fs::create_directory(folder.path() / "job" / "scripts");
  fs::create_symlink(kit("ada").key_file(), folder.path() / "job" / "scripts" / "key");
  CHECK_FAILS(read_job_folder(folder.path() / "job"), "is a link");
}

}  // namespace muster::test
