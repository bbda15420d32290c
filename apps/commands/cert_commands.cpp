#include <ranges>

#include "admin.hpp"
#include "commands/commands.hpp"
#include "core/base/clock.hpp"
#include "core/base/deadline.hpp"
#include "core/job/option_value.hpp"
#include "provisioning/project.hpp"
#include "provisioning/renewal.hpp"
#include "terminal/table.hpp"
#include "wire/keyring.hpp"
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
  const Authority issuer(authority);
  for (const Identity& holder : issuer.issued())
    list.push_back(
        {{"name", holder.name},
         {"role", to_string(holder.role)},
         {"org", holder.org},
         {"expires", format_time(holder.expires)},
         {"state", !issuer.objection(holder).empty() ? "revoked" : (holder.expiry().empty() ? "issued" : "expired")}});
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

/// Adds the server's revocations to those that the kit knows of.
void learn_revocations(Client& client) {
  proto::RevocationList list;
  std::stop_source now;
  now.request_stop();
  const Deadline patience(now.get_token(), std::chrono::seconds(5));
  if (!list.ParseFromString(client.call(route::revocations, {}, patience.token())))
    throw Error("the server's list of revocations is malformed");
  client.kit().keyring->revocations().add(list);
}

/// Returns the records of the participants that the list names.
Json send_revocations(Admin& admin, const proto::RevocationList& list) {
  proto::JobRequest request;
  *request.mutable_revocations() = list;
  return admin.call(route::revoke, {request.SerializeAsString()});
}

void revoke_as_authority(const CertArguments& arguments) {
  const Authority authority(arguments.authority);
  const std::vector<Identity> holders = authority.issued();
  const auto names = std::views::transform(holders, &Identity::name);
  if (std::ranges::count(names, arguments.name) == 0)
    throw InputError(fmt::format("the authority has issued no certificate to \"{}\"{}", arguments.name,
                                 suggest(arguments.name, {names.begin(), names.end()})));
  const fs::path file = authority.revoke(arguments.name);
  if (arguments.json) return print_json({{"name", arguments.name}, {"file", file}});
  fmt::print("{}\n", file.string());
  fmt::print(stderr,
             "Nobody knows of it yet. `muster cert deliver {} --kit KIT` tells the whole project with a project "
             "admin's kit, and with any other kit its holder.\n",
             file.string());
}

/// A revocation cannot be undone, and one of a misspelt name would leave the real one in.
void refuse_misspelling(Admin& admin, const std::string& name) {
  std::vector<std::string> known;
  for (const Json& holder : admin.call(route::certificates)) known.push_back(holder["name"]);
  for (const ServerAddress& server : admin.client().kit().servers) known.push_back(server.name);
  if (std::ranges::count(known, name) > 0) return;
  throw InputError(fmt::format("nobody named \"{}\" has ever connected{} Give --force to revoke that name all the same",
                               name, nearest_spelling(name, known).empty() ? "." : suggest(name, known)));
}

void revoke(const CertArguments& arguments) {
  if (!arguments.authority.empty()) return revoke_as_authority(arguments);
  if (arguments.kit.empty())
    throw InputError("give a project admin's kit with --kit DIR, or the authority with --ca DIR");
  Admin admin(arguments.kit);
  const Kit& kit = admin.client().kit();
  if (arguments.name == kit.identity.name && !arguments.force)
    throw InputError(
        "that is your own certificate; give --force to lock yourself out until the authority signs another");
  if (!arguments.force) refuse_misspelling(admin, arguments.name);
  const auto own = kit.keyring->own();
  const proto::RevocationList list = Revocations::sign(arguments.name, *own->key, own->pem);
  const Json revoked = send_revocations(admin, list).at(0);
  const bool is_server = std::ranges::count(kit.servers, arguments.name, &ServerAddress::name) > 0;
  if (revoked["role"].get<std::string>().empty() && !is_server)
    fmt::print(stderr, "warning: nobody named {} has ever connected; check the spelling with `muster cert list`\n",
               arguments.name);
  if (arguments.json)
    print_json(revoked);
  else
    fmt::print("revoked every certificate issued to {} until now\n", arguments.name);
  try {
    learn_revocations(admin.client());
    keep_revocations(kit);
  } catch (const std::exception& error) {
    return fmt::print(stderr, "warning: the kit has no copy of the list of revocations: {}\n", printable(error.what()));
  }
  if (is_server)
    fmt::print(stderr,
               "Each site stops trusting that server once it has heard. Give {} to the other admins, and to any site "
               "that is offline, for `muster cert deliver`. Then renew the server's certificate, with `muster cert "
               "request --new-key`.\n",
               (kit.folder / Revocations::file_name).string());
}

void deliver(const CertArguments& arguments) {
  const Kit kit = Kit::load_unfinished(arguments.kit);
  const proto::RevocationList list = Revocations::read(arguments.file);
  // The server hears first, since the list may name it. The kit keeps the list even if the server cannot be told.
  std::exception_ptr untold;
  try {
    if (kit.identity.role == Role::project_admin) {
      Admin admin(arguments.kit);
      send_revocations(admin, list);
      fmt::print("the server has the list, and passes it on to the sites\n");
    }
  } catch (const Error&) {
    untold = std::current_exception();
  }
  const auto [names, faults] = kit.keyring->revocations().add(list);
  if (!names.empty()) {
    keep_revocations(kit);
    fmt::print("the kit knows of the revocation of {}; a process that is running takes that up by itself\n",
               list_names(names, 100));
  }
  if (!faults.empty()) throw InputError(faults.front());
  if (untold) std::rethrow_exception(untold);
}

/// A new certificate outlives only the revocations that its request lists, so the kit asks the server for them.
void catch_up_on_revocations(const Kit& kit) {
  if (kit.identity.expires == 0) return;
  try {
    Client client(kit);
    learn_revocations(client);
    if (kit.keyring->revocations().count() > 0) keep_revocations(kit);
  } catch (const Error& error) {
    if (kit.keyring->revocations().objection(kit.identity).empty())
      fmt::print(stderr,
                 "The server cannot be asked for its revocations ({}). That matters only if an admin has revoked {}: "
                 "then give that admin's {} to `muster cert deliver`, and make the request again.\n",
                 printable(error.what()), kit.identity.name, Revocations::file_name);
  }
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
  catch_up_on_revocations(kit);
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
  revoking.add_option("name", revoked.name, "A site, an edge, a server or an admin")->required();
  add_kit_option(revoking, revoked.kit);
  revoking.get_option("--kit")->required(false);
  add_authority(revoking, revoked);
  add_json_option(revoking, revoked.json);
  revoking.add_flag("--force", revoked.force, "Even your own, or a name that has never connected");

  const auto [delivering, delivered] = add_command(
      cert, "deliver", "Add a list of revocations to a kit, and with a project admin's to the server", deliver);
  delivering.add_option("list", delivered.file, "A revocations.pem, from `muster cert revoke`")
      ->required()
      ->type_name("FILE");
  add_kit_option(delivering, delivered.kit);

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
