#include "provisioning/provision.hpp"

#include <fmt/format.h>

#include "core/file.hpp"
#include "core/setting.hpp"
#include "provisioning/authority.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

constexpr const char* site_template =
    R"(# This site's own settings. A job names a dataset, and only this file says where it is.
#
# datasets:
#   fashion:
#     format: idx
#     train: {images: train-images.gz, labels: train-labels.gz}
#     test: {images: test-images.gz, labels: test-labels.gz}
threads: 1
policy:
  job_code: deny
)";

std::string kit_yaml(const std::string& project, const std::vector<ServerAddress>& servers) {
  Setting kit;
  kit.put("format", Setting::scalar(std::to_string(Kit::format)));
  kit.put("project", Setting::scalar(project));
  Setting& list = kit.put("servers", {});
  for (const ServerAddress& server : servers) {
    Setting& entry = list.add({});
    entry.put("name", Setting::scalar(server.name));
    Setting& hosts = entry.put("hosts", {});
    for (const std::string& host : server.hosts) hosts.add(Setting::scalar(host));
    entry.put("port", Setting::scalar(std::to_string(server.port)));
  }
  return to_yaml(kit);
}

/// Lets `fill` write a folder under another name, so that an interruption leaves no half of one.
void make_folder(const fs::path& folder, const std::function<void(const fs::path&)>& fill) {
  const TemporaryFolder draft(folder.parent_path());
  fill(draft.path());
  fs::rename(draft.path(), folder);
  sync_folder(folder.parent_path());
}

void require_unchanged(const fs::path& folder, const Identity& wanted, const Project& project,
                       const Authority& authority) {
  const Kit kit = Kit::load(folder);
  const char* change = nullptr;
  if (read_text(kit.authority_file()) != authority.certificate_pem())
    change = "authority";
  else if (kit.identity.role != wanted.role || kit.identity.org != wanted.org)
    change = "role or organisation";
  else if (kit_yaml(kit.project, kit.servers) != kit_yaml(project.name, project.servers))
    change = "project name or server address";
  if (change != nullptr)
    throw InputError(
        fmt::format("the kit {} has another {} than this project; remove that folder to have it made again",
                    folder.string(), change));
}

}  // namespace

std::vector<std::string> provision(const Project& project, const fs::path& out) {
  const fs::path kits = fs::absolute(out);
  std::vector<std::pair<Identity, std::vector<std::string>>> everyone;
  everyone.reserve(project.servers.size() + project.clients.size());
  for (const ServerAddress& server : project.servers)
    everyone.emplace_back(Identity{.name = server.name, .role = Role::server}, server.hosts);
  for (const Identity& client : project.clients) everyone.emplace_back(client, std::vector<std::string>());

  if (!fs::exists(kits / "ca")) {
    if (fs::is_directory(kits))
      for (const auto& entry : fs::directory_iterator(kits))
        if (fs::exists(entry.path() / "kit.yml"))
          throw InputError(
              fmt::format("{} has kits but no ca folder; restore it, or provision into an empty folder", out.string()));
    make_folder(kits / "ca", [&](const fs::path& draft) { Authority::create(project.name).save(draft); });
  }
  const Authority authority = Authority::load(kits / "ca");
  for (const auto& [identity, hosts] : everyone)
    if (fs::exists(kits / identity.name)) require_unchanged(kits / identity.name, identity, project, authority);

  std::vector<std::string> added;
  for (const auto& [identity, hosts] : everyone) {
    if (fs::exists(kits / identity.name)) continue;
    make_folder(kits / identity.name, [&](const fs::path& draft) {
      const Kit kit{.folder = draft};
      const Credentials credentials = authority.issue(identity, hosts, project.valid_for);
      write_file(kit.key_file(), credentials.key_pem, 0600);
      write_file(kit.certificate_file(), credentials.certificate_pem);
      write_file(kit.authority_file(), authority.certificate_pem());
      write_file(draft / "kit.yml", kit_yaml(project.name, project.servers));
      if (identity.role == Role::site) write_file(draft / "site.yml", std::string(site_template));
    });
    added.push_back(identity.name);
  }
  return added;
}

}  // namespace muster
