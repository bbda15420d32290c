#include "admin.hpp"
#include "commands/commands.hpp"
#include "core/base/clock.hpp"
#include "core/job/option_value.hpp"
#include "provisioning/project.hpp"
#include "provisioning/renewal.hpp"
#include "terminal/table.hpp"
#include "wire/routes.hpp"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;

struct CertArguments {
  fs::path kit;
  fs::path authority;
  fs::path file;
  fs::path out;
  std::string name;
  std::string valid_for;
  bool json = false;
  bool force = false;
};

Json issued_by(const fs::path& authority) {
  Json list = Json::array();
  for (const Identity& holder : Authority(authority).issued())
    list.push_back({{"name", holder.name},
                    {"role", to_string(holder.role)},
                    {"org", holder.org},
                    {"expires", format_time(holder.expires)},
                    {"state", holder.expiry().empty() ? "issued" : "expired"}});
  return list;
}

void list_certificates(const CertArguments& arguments) {
  if (arguments.kit.empty() && arguments.authority.empty())
    throw InputError("give an admin's kit with --kit DIR, or the authority with --ca DIR");
  const Json all =
      arguments.authority.empty() ? Admin(arguments.kit).call(route::certificates) : issued_by(arguments.authority);
  if (arguments.json) return print_json(all);
  const std::string soon = format_time(unix_time() + std::chrono::seconds(warn_ahead).count());
  std::vector<Row> rows{{"NAME", "ROLE", "ORG", "EXPIRES", "STATE"}};
  for (const Json& one : all) {
    rows.push_back({one["name"], one["role"], one["org"], one["expires"], one["state"]});
    if ((one["state"] == "valid" || one["state"] == "issued") && one["expires"] < soon)
      rows.back().back() += ", expires soon";
  }
  print_table(rows);
}

void revoke(const CertArguments& arguments) {
  if (arguments.name == Kit::load(arguments.kit).identity.name && !arguments.force)
    throw InputError(
        "that is your own certificate; give --force to lock yourself out until the authority signs another");
  const Json revoked = Admin(arguments.kit).call(route::revoke, Admin::about_participant(arguments.name)).at(0);
  if (revoked["role"].get<std::string>().empty())
    fmt::print(stderr, "warning: nobody named {} has ever connected; check the spelling with `muster cert list`\n",
               arguments.name);
  if (arguments.json) return print_json(revoked);
  fmt::print("revoked every certificate issued to {} until now\n", arguments.name);
}

/// A slip of the hand must not cost a key.
void write_paper(const fs::path& out, const Paper& paper) {
  if (fs::exists(out) && !read_text(out).starts_with("-----BEGIN CERTIFICATE REQUEST"))
    throw InputError(fmt::format("{} exists; remove it or choose another name", out.string()));
  write_file(out, paper.pem);
  fmt::print("{}\n", out.string());
}

void request(const CertArguments& arguments) {
  const Kit kit = Kit::load_unfinished(arguments.kit);
  if (fs::exists(kit.next_key_file()) && !arguments.force)
    fmt::print(stderr,
               "This is for the key of an earlier request. If the kit may have been copied since, give --new-key.\n");
  const Paper paper = request_certificate(kit, arguments.force);
  write_paper(arguments.out, paper);
  fmt::print(stderr,
             "Send it to whoever holds the authority, for `muster cert sign`. They should see the fingerprint {}.\n",
             paper.fingerprint);
}

void sign(const CertArguments& arguments) {
  std::optional<Duration> valid_for;
  try {
    if (!arguments.valid_for.empty())
      valid_for = Duration(std::get<std::int64_t>(
          parse_option_value({.type = OptionType::duration, .range = lifetimes}, arguments.valid_for)));
  } catch (const InputError& error) {
    throw InputError(fmt::format("--valid-for {}", error.what()));
  }
  const Paper paper = sign_request(Authority(arguments.authority), arguments.file, valid_for);
  write_paper(arguments.out, paper);
  fmt::print(stderr,
             "It makes the key with the fingerprint {} the {} {}, until {}. Check that with its owner before you send "
             "it back.\n",
             paper.fingerprint, to_string(paper.holder.role), paper.holder.name, format_time(paper.holder.expires));
}

void install(const CertArguments& arguments) {
  const Identity holder = install_certificate(Kit::load_unfinished(arguments.kit), arguments.file);
  fmt::print("the certificate of {} is valid until {}; a process that is running takes it up by itself\n", holder.name,
             format_time(holder.expires));
}

}  // namespace

void add_cert(CLI::App& app) {
  CLI::App& cert = add_group(app, "cert", "List, revoke and renew certificates");
  const auto add_authority = [](CLI::App& command, CertArguments& arguments) {
    return command.add_option("--ca", arguments.authority, "The authority's folder, kits/ca")->type_name("DIR");
  };
  const auto add_out = [](CLI::App& command, CertArguments& arguments) {
    command.add_option("--out", arguments.out, "The file to write")->required()->type_name("FILE");
  };

  const auto [listing, listed] = add_command(
      cert, "list", "List the certificates that the server has seen, or that --ca has issued", list_certificates);
  add_kit_option(listing, listed.kit);
  listing.get_option("--kit")->required(false);
  add_authority(listing, listed);
  add_json_option(listing, listed.json);

  const auto [revoking, revoked] =
      add_command(cert, "revoke", "Bar every certificate issued to a participant so far, for good", revoke);
  revoking.add_option("name", revoked.name, "A site, an edge or an admin")->required();
  add_kit_option(revoking, revoked.kit);
  add_json_option(revoking, revoked.json);
  revoking.add_flag("--force", revoked.force, "Even your own");

  const auto [requesting, requested] =
      add_command(cert, "request", "Make a new key in a kit, and a request for its certificate", request);
  add_kit_option(requesting, requested.kit);
  add_out(requesting, requested);
  requesting.add_flag("--new-key", requested.force, "Discard the key of a request that is still open");

  const auto [signing, signed_one] = add_command(cert, "sign", "Answer a request with a certificate", sign);
  signing.add_option("request", signed_one.file, "From `muster cert request`")->required()->type_name("FILE");
  add_authority(signing, signed_one)->required();
  add_out(signing, signed_one);
  signing
      .add_option("--valid-for", signed_one.valid_for,
                  "How long it lasts, as in 90d (default: the project's valid_for)")
      ->type_name("TIME");

  const auto [installing, installed] = add_command(cert, "install", "Make a signed certificate a kit's own", install);
  installing.add_option("certificate", installed.file, "From `muster cert sign`")->required()->type_name("FILE");
  add_kit_option(installing, installed.kit);
}

}  // namespace muster::cli
