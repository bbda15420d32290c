#include "provisioning/project.hpp"

#include <cctype>
#include <ranges>
#include <set>

#include <fmt/format.h>

#include "core/option_reader.hpp"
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

}  // namespace

Project Project::load(const std::filesystem::path& file) {
  Setting root = load_yaml(file);
  OptionSource source;
  OptionReader reader(root, "a project", source);
  Project project{.name = reader.required<std::string>("name", "the project's name")};
  project.valid_for = reader.get("valid_for", project.valid_for, "how long certificates last", at_least(1000));
  const auto servers = reader.sections("servers", "the servers");
  auto clients = reader.sections("sites", "the sites");
  const std::size_t sites = clients.size();
  std::ranges::copy(reader.sections("admins", "the admins"), std::back_inserter(clients));

  for (Options* entry : servers) project.servers.push_back(ServerAddress::read(*entry));
  for (Options* entry : clients) {
    Identity client{.name = entry->required<std::string>("name", "the participant's name"),
                    .org = entry->get<std::string>("org", "", "its organisation")};
    if (project.clients.size() >= sites)
      client.role =
          *parse_role(entry->choice("role", {"project_admin", "org_admin", "lead", "member"}, "what the admin may do"));
    project.clients.push_back(std::move(client));
  }
  reader.finish();

  check_label(reader, "name", project.name);
  if (servers.size() != 1)
    reader.reject("servers",
                  fmt::format("a project needs exactly one entry under \"servers\", not {}", servers.size()));
  std::set<std::string> taken;
  check_name(*servers.front(), project.servers.front().name, taken);
  for (const std::string& host : project.servers.front().hosts)
    if (!is_ip_address(host) && !is_dns_name(host))
      servers.front()->reject(
          "hosts",
          fmt::format("\"{}\" is neither a host name nor an IP address; give it with no scheme and no port", host));
  for (std::size_t i = 0; i < clients.size(); ++i) {
    check_name(*clients[i], project.clients[i].name, taken);
    check_label(*clients[i], "org", project.clients[i].org);
  }
  return project;
}

}  // namespace muster
