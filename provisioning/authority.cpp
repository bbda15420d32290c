#include "provisioning/authority.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/ec.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "core/base/clock.hpp"
#include "core/base/digest.hpp"
#include "core/base/file.hpp"
#include "core/base/log.hpp"
#include "core/job/option_reader.hpp"
#include "core/job/option_value.hpp"
#include "provisioning/kit_file.hpp"
#include "wire/revocations.hpp"
#include "wire/socket.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;
using openssl::Certificate;
using openssl::check;
using openssl::Key;
using Fields = std::vector<std::pair<int, std::string>>;

constexpr std::chrono::years authority_lifetime(20);

void add_fields(X509_NAME& subject, const Fields& fields) {
  for (const auto& [field, text] : fields)
    check(text.empty() ||
              X509_NAME_add_entry_by_NID(&subject, field, MBSTRING_UTF8,
                                         reinterpret_cast<const unsigned char*>(text.c_str()), -1, -1, 0) == 1,
          fmt::format("put \"{}\" into a certificate", text));
}

Certificate draft(std::chrono::seconds lifetime, EVP_PKEY& key) {
  Certificate certificate(X509_new());
  X509* made = certificate.get();
  check(made != nullptr && X509_set_version(made, X509_VERSION_3) == 1 &&
            ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), random_id()) == 1 &&
            X509_gmtime_adj(X509_getm_notBefore(made), -openssl::clock_slack.count()) != nullptr &&
            X509_gmtime_adj(X509_getm_notAfter(made), lifetime.count()) != nullptr && X509_set_pubkey(made, &key) == 1,
        "make a certificate");
  return certificate;
}

std::string sign(X509* made, const Fields& extensions, X509* issuer, const Key& issuer_key) {
  check(X509_set_issuer_name(made, X509_get_subject_name(issuer)) == 1, "name a certificate's issuer");

  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, made, nullptr, nullptr, 0);
  for (const auto& [kind, text] : extensions) {
    const openssl::Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, kind, text.c_str()));
    check(extension && X509_add_ext(made, extension.get(), -1) == 1,
          fmt::format("put \"{}\" into a certificate", text));
  }
  check(X509_sign(made, issuer_key.get(), EVP_sha256()) > 0, "sign a certificate");
  return openssl::pem_of(*made);
}

const char* purpose_of(Role role) {
  return role == Role::server || role == Role::edge ? "serverAuth,clientAuth" : "clientAuth";
}

}  // namespace

Key new_key() {
  Key key(EVP_EC_gen("P-256"));
  check(key != nullptr, "make a key");
  return key;
}

void save_key(const fs::path& file, const Key& key) {
  write_file(file, openssl::pem([&](BIO* out) {
               return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
             }),
             0600);
}

void write_subject(X509_NAME& subject, const Identity& identity) {
  add_fields(subject, {{NID_localityName, identity.via},
                       {NID_organizationName, identity.org},
                       {NID_organizationalUnitName, std::string(to_string(identity.role))},
                       {NID_commonName, identity.name}});
  for (const std::string& id : identity.outlives) add_fields(subject, {{NID_dnQualifier, id}});
}

void Authority::create(const std::string& project, const fs::path& folder) {
  const Key key = new_key();
  const Certificate own = draft(authority_lifetime, *key);
  add_fields(*X509_get_subject_name(own.get()),
             {{NID_organizationName, project}, {NID_commonName, "Muster authority " + random_name().substr(0, 8)}});
  save_key(folder / "ca-key.pem", key);
  write_file(folder / "ca.pem", sign(own.get(),
                                     {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                      {NID_key_usage, "critical,keyCertSign,cRLSign"},
                                      {NID_subject_key_identifier, "hash"}},
                                     own.get(), key));
}

Authority::Authority(const fs::path& folder) : members_(folder / "members") {
  if (!fs::exists(folder / "ca-key.pem"))
    throw InputError(fmt::format(
        "{} has no ca-key.pem; the authority is the folder \"ca\" that `muster provision` made", folder.string()));
  certificate_ = openssl::load_certificate(folder / "ca.pem");
  key_ = openssl::load_key(folder / "ca-key.pem");
  if (X509_check_private_key(certificate_.get(), key_.get()) != 1)
    throw InputError(
        fmt::format("in {}, ca-key.pem is not the key of ca.pem: {}", folder.string(), openssl::take_error()));
}

void Authority::enrol(const Member& member) const {
  Setting entry = identity_setting(member.identity);
  entry.put("format", Setting::scalar("1"));
  entry.put("hosts", list_setting(member.hosts));
  entry.put("valid_for", Setting::scalar(format_duration(member.valid_for)));
  const fs::path file = members_ / (member.identity.name + ".yml");
  if (const std::string text = to_yaml(entry); !fs::exists(file) || read_text(file) != text) write_file(file, text);
}

void Authority::keep_only(const std::set<std::string>& names) const {
  for (const auto& entry : fs::directory_iterator(members_))
    if (entry.path().extension() == ".yml" && !names.contains(entry.path().stem())) fs::remove(entry.path());
}

Member Authority::member(const std::string& name) const {
  const fs::path file = members_ / (name + ".yml");
  if (!fs::exists(file))
    throw InputError(
        fmt::format("{} is not in this project; add it to project.yml, and run `muster provision` again", name));
  Setting root = load_yaml(file);
  OptionSource source;
  OptionReader reader(root, "a member", source);
  reader.required<int>("format", "the file's format", {.min = 1, .max = 1});
  Member member{read_identity(reader),
                reader.get<std::vector<std::string>>("hosts", {}, "the names that it serves under"),
                reader.required<Duration>("valid_for", "how long its certificates last")};
  reader.finish();
  return member;
}

std::string Authority::issue(const Member& member, EVP_PKEY& key) const {
  if (const std::int64_t end = openssl::end_of(*certificate_); unix_time() + (member.valid_for.count() / 1000) > end)
    throw InputError(
        fmt::format("the authority ends on {}, before the certificate of {} would; choose a shorter valid_for, or "
                    "provision into a new folder",
                    format_time(end), member.identity.name));
  Fields extensions{{NID_basic_constraints, "critical,CA:FALSE"},
                    {NID_key_usage, "critical,digitalSignature"},
                    {NID_ext_key_usage, purpose_of(member.identity.role)},
                    {NID_subject_key_identifier, "hash"},
                    {NID_authority_key_identifier, "keyid"}};
  std::vector<std::string> names;
  names.reserve(member.hosts.size());
  for (const std::string& host : member.hosts) names.push_back((is_ip_address(host) ? "IP:" : "DNS:") + host);
  if (!names.empty()) extensions.emplace_back(NID_subject_alt_name, fmt::to_string(fmt::join(names, ",")));

  const Certificate made = draft(std::chrono::duration_cast<std::chrono::seconds>(member.valid_for), key);
  Identity holder = member.identity;
  holder.outlives.merge(Revocations(*certificate_, members_.parent_path()).ids_for(holder.name));
  write_subject(*X509_get_subject_name(made.get()), holder);
  std::string text = sign(made.get(), extensions, certificate_.get(), key_);
  write_file(members_ / (member.identity.name + ".pem"), text);
  return text;
}

fs::path Authority::revoke(const std::string& name) const {
  Revocations list(*certificate_, members_.parent_path());
  for (const std::string& fault : list.add(Revocations::sign(name, *key_, "")).faults) throw InputError(fault);
  return list.save();
}

std::string Authority::objection(const Identity& holder) const {
  return Revocations(*certificate_, members_.parent_path()).objection(holder);
}

std::vector<Identity> Authority::issued() const {
  std::vector<Identity> holders;
  if (!exists(members_)) return holders;
  for (const auto& entry : fs::directory_iterator(members_))
    if (entry.path().extension() == ".pem")
      holders.push_back(openssl::identity_of(*openssl::load_certificate(entry.path())));
  std::ranges::sort(holders, {}, &Identity::name);
  return holders;
}

}  // namespace muster
