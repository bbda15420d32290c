#include "provisioning/provision.hpp"

#include <fmt/format.h>

#include "core/base/file.hpp"
#include "provisioning/authority.hpp"
#include "provisioning/kit_file.hpp"
#include "wire/revocations.hpp"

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

constexpr const char* clinical_lines =
    R"(  # Each job waits for your approval, no figure comes from fewer than 10 rows, scripts run in a sandbox, and no
  # training curves leave. `muster dashboard --kit THIS_FOLDER` shows the jobs that wait.
  profile: clinical
)";

/// Lets `fill` write a folder under another name, so that an interruption leaves no half of one.
void make_folder(const fs::path& folder, const std::function<void(const fs::path&)>& fill) {
  const TemporaryFolder draft(folder.parent_path());
  fill(draft.path());
  fs::rename(draft.path(), folder);
  sync_folder(folder.parent_path());
}

/// A kit as it should be, with whom it is for.
struct Plan {
  Member member;
  Kit kit;
  bool own_key = false;
};

std::vector<Plan> plans_of(const Project& project) {
  std::vector<Plan> plans;
  const auto add = [&](const Identity& identity, const std::vector<ServerAddress>& listeners) {
    const auto own = std::ranges::find(listeners, identity.name, &ServerAddress::name);
    Plan& plan = plans.emplace_back(Member{identity, {}, project.valid_for},
                                    Kit{.project = project.name, .identity = identity, .servers = project.servers},
                                    project.own_keys.contains(identity.name));
    if (own != listeners.end()) plan.member.hosts = own->hosts;
    if (identity.role == Role::edge) plan.kit.own = *own;
    if (!identity.via.empty())
      plan.kit.servers = {*std::ranges::find(project.edges, identity.via, &ServerAddress::name)};
  };
  for (const ServerAddress& server : project.servers) add({.name = server.name, .role = Role::server}, project.servers);
  for (const Identity& client : project.clients) add(client, project.edges);
  return plans;
}

void require_unchanged(const fs::path& folder, const Plan& plan, const Authority& authority) {
  const Kit kit = Kit::load_unfinished(folder);
  // A kit from before a server was added still works, with the servers that it knows.
  Kit wanted = plan.kit;
  std::erase_if(wanted.servers, [&](const ServerAddress& server) {
    return std::ranges::count(kit.servers, server.name, &ServerAddress::name) == 0;
  });
  if (!authority.has_member(kit.identity.name) && kit.identity.expires != 0 &&
      !authority.objection(kit.identity).empty())
    throw InputError(
        fmt::format("the certificate in {} was revoked when {} was taken out of the project; move that folder away "
                    "to have a kit made again, and keep its settings and workspace",
                    folder.string(), kit.identity.name));
  const char* change = nullptr;
  if (openssl::pem_of(*openssl::load_certificate(kit.authority_file())) != authority.certificate_pem())
    change = "authority";
  else if (!kit.identity.same_as(wanted.identity))
    change = "role, organisation or edge";
  else if (kit_yaml(kit, false) != kit_yaml(wanted, false))
    change = "project name or server address";
  if (change != nullptr)
    throw InputError(
        fmt::format("the kit {} has another {} than this project, and others may too; move that folder away to have it "
                    "made again, and keep its settings and workspace",
                    folder.string(), change));
}

void write_kit(const fs::path& folder, const Plan& plan, const Authority& authority, bool clinical) {
  const Kit files{.folder = folder};
  if (!plan.own_key) {
    const openssl::Key key = new_key();
    save_key(files.key_file(), key);
    write_file(files.certificate_file(), authority.issue(plan.member, *key));
  }
  write_file(files.authority_file(), authority.certificate_pem());
  write_file(folder / "kit.yml", kit_yaml(plan.kit, plan.own_key));
  if (plan.member.identity.role == Role::site)
    write_file(folder / "site.yml", std::string(site_template) + (clinical ? clinical_lines : ""));
}

}  // namespace

Provision provision(const Project& project, const fs::path& out) {
  const fs::path kits = fs::absolute(out);
  Provision done{.new_authority = !fs::exists(kits / "ca")};
  if (done.new_authority) {
    if (fs::is_directory(kits))
      for (const auto& entry : fs::directory_iterator(kits))
        if (fs::exists(entry.path() / "kit.yml"))
          throw InputError(
              fmt::format("{} has kits but no ca folder; restore it, or provision into an empty folder", out.string()));
    make_folder(kits / "ca", [&](const fs::path& draft) { Authority::create(project.name, draft); });
  }
  const Authority authority(kits / "ca");
  const std::vector<Plan> plans = plans_of(project);
  for (const Plan& plan : plans)
    if (const fs::path folder = kits / plan.member.identity.name; fs::exists(folder))
      require_unchanged(folder, plan, authority);

  for (const Identity& holder : authority.issued()) {
    const auto keeps_rights = [&](const Plan& plan) {
      const Identity& now = plan.member.identity;
      return now.name == holder.name && now.role == holder.role && now.org == holder.org;
    };
    if (std::ranges::any_of(plans, keeps_rights) || !authority.objection(holder).empty()) continue;
    authority.revoke(holder.name);
    done.revoked.push_back(holder.name);
  }
  if (const fs::path list = out / "ca" / Revocations::file_name; fs::exists(list)) done.revocations = list;
  std::set<std::string> names;
  for (const Plan& plan : plans) {
    const std::string& name = plan.member.identity.name;
    authority.enrol(plan.member);
    names.insert(name);
    if (fs::exists(kits / name)) continue;
    make_folder(kits / name, [&](const fs::path& draft) { write_kit(draft, plan, authority, project.clinical); });
    done.added.push_back(name);
  }
  authority.keep_only(names);
  return done;
}

}  // namespace muster
