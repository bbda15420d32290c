#include "provisioning/kit_file.hpp"

namespace muster {
namespace {

Setting address_setting(const ServerAddress& address) {
  Setting entry;
  entry.put("name", Setting::scalar(address.name));
  entry.put("hosts", list_setting(address.hosts));
  entry.put("port", Setting::scalar(std::to_string(address.port)));
  return entry;
}

}  // namespace

Setting list_setting(const std::vector<std::string>& items) {
  Setting list{.form = Setting::Form::list};
  for (const std::string& item : items) list.add(Setting::scalar(item));
  return list;
}

Setting identity_setting(const Identity& identity) {
  Setting entry;
  entry.put("name", Setting::scalar(identity.name));
  entry.put("role", Setting::scalar(std::string(to_string(identity.role))));
  if (!identity.org.empty()) entry.put("org", Setting::scalar(identity.org));
  if (!identity.via.empty()) entry.put("via", Setting::scalar(identity.via));
  return entry;
}

std::string kit_yaml(const Kit& kit, bool with_holder) {
  Setting root;
  root.put("format", Setting::scalar(std::to_string(Kit::format)));
  root.put("project", Setting::scalar(kit.project));
  if (with_holder) root.put("holder", identity_setting(kit.identity));
  if (kit.own) root.put("listens", address_setting(*kit.own));
  Setting& list = root.put("servers", {});
  for (const ServerAddress& server : kit.servers) list.add(address_setting(server));
  return to_yaml(root);
}

}  // namespace muster
