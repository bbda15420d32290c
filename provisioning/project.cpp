#include "provisioning/project.hpp"

#include <cctype>
#include <ranges>
#include <set>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "core/job/option_reader.hpp"
#include "wire/socket.hpp"

namespace muster {
namespace {

bool is_dns_name(const std::string& host) {
  const auto is_label = [](const auto& label) {
    return !label.empty() && label.size() <= 63 &&
           std::ranges::all_of(label, [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_'; });
  };
  // Digits and dots alone are a mistyped address.
  return host.size() <= 253 && host.find_first_not_of("0123456789.") != std::string::npos &&
         std::ranges::all_of(std::views::split(host, '.'), is_label);
}

void check_label(Options& entry, const char* key, const std::string& text) {
  if (text.size() > 64)
    entry.reject(key, fmt::format("\"{}\" can have at most 64 bytes, since it goes into certificates", key));
}

/// Each name becomes a folder beside the authority's.
void check_name(Options& entry, const std::string& name, std::set<std::string>& taken) {
  if (!valid_name(name))
    entry.reject("name", fmt::format("the name \"{}\" must have 1 to 64 letters, digits or the signs - _ . @, and "
                                     "begin with a letter or a digit",
                                     name));
  if (name == "ca") entry.reject("name", "the name \"ca\" is kept for the authority");
  if (!taken.insert(name).second) entry.reject("name", fmt::format("two participants are named \"{}\"", name));
}

void check_hosts(Options& entry, const ServerAddress& address) {
  for (const std::string& host : address.hosts)
    if (!is_ip_address(host) && !is_dns_name(host))
      entry.reject(
          "hosts",
          fmt::format("\"{}\" is neither a host name nor an IP address; give it with no scheme and no port", host));
}

/// Each chain of `via` must end at the server.
void check_via(Options& entry, const Identity& client, const Project& project) {
  const auto names = std::views::transform(project.edges, &ServerAddress::name);
  std::size_t hops = 0;
  for (const Identity* at = &client; !at->via.empty();
       at = &*std::ranges::find(project.clients, at->via, &Identity::name)) {
    if (std::ranges::count(names, at->via) == 0)
      entry.reject("via",
                   fmt::format("there is no edge \"{}\"{}", at->via, suggest(at->via, {names.begin(), names.end()})));
    if (++hops > project.edges.size()) entry.reject("via", "the edges' \"via\" go round in a circle");
  }
}

Identity read_client(Options& entry, Role role, std::size_t of_its_kind) {
  Identity client{.name = entry.required<std::string>("name", "the participant's name"),
                  .org = entry.get<std::string>("org", "", "its organisation"),
                  .role = role};
  if (is_admin(role) && of_its_kind > 1 && std::ranges::count(entry.keys(), "role") == 0 &&
      nearest_spelling("role", entry.keys()).empty())
    entry.reject(
        "name", fmt::format("with more than one admin, each needs a \"role\": project_admin, who may do everything, or "
                            "org_admin, lead or member; {} has none",
                            client.name));
  if (is_admin(role))
    client.role = *parse_role(entry.choice("role", {"project_admin", "org_admin", "lead", "member"},
                                           "what the admin may do; required where there are several admins"));
  else
    client.via = entry.get<std::string>("via", "", "the edge that it dials; by default, the server");
  return client;
}

}  // namespace

Project Project::load(const std::filesystem::path& file) {
  Setting root = load_yaml(file);
  OptionSource source;
  OptionReader reader(root, "a project", source);
  return read(reader);
}

Project Project::read(OptionReader& reader) {
  Project project{.name = reader.required<std::string>("name", "the project's name")};
  project.valid_for = reader.get("valid_for", project.valid_for, "how long new certificates last", lifetimes);
  project.clinical =
      reader.choice("profile", {"standard", "clinical"}, "the policy.profile that a new site's kit gets") == "clinical";
  const auto note_key = [&project](Options& entry, const std::string& name) {
    if (entry.get("own_key", false, "gives it a kit without a key, so that it makes its own"))
      project.own_keys.insert(name);
  };
  const auto servers = reader.sections("servers", "the server, or the servers of a cluster");
  for (Options* entry : servers) note_key(*entry, project.servers.emplace_back(ServerAddress::read(*entry)).name);
  std::vector<Options*> clients;
  for (const auto& [key, role, help] : {std::tuple("edges", Role::edge, "relays between the server and sites"),
                                        {"sites", Role::site, "the machines that hold data"},
                                        {"admins", Role::member, "the people who submit and follow jobs"}}) {
    const auto entries = reader.sections(key, help);
    for (Options* entry : entries) {
      note_key(*clients.emplace_back(entry),
               project.clients.emplace_back(read_client(*entry, role, entries.size())).name);
      if (role == Role::edge) project.edges.push_back(ServerAddress::read(*entry));
    }
  }
  reader.finish();

  check_label(reader, "name", project.name);
  if (servers.empty()) reader.reject("servers", "a project needs an entry under \"servers\"");
  std::set<std::string> taken;
  for (std::size_t i = 0; i < servers.size(); ++i) {
    check_name(*servers[i], project.servers[i].name, taken);
    check_hosts(*servers[i], project.servers[i]);
  }
  for (std::size_t i = 0; i < clients.size(); ++i) {
    check_name(*clients[i], project.clients[i].name, taken);
    check_label(*clients[i], "org", project.clients[i].org);
    if (i < project.edges.size()) check_hosts(*clients[i], project.edges[i]);
  }
  for (std::size_t i = 0; i < clients.size(); ++i) check_via(*clients[i], project.clients[i], project);
  return project;
}

}  // namespace muster
