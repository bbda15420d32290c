#include "provisioning/renewal.hpp"

#include <openssl/pem.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/clock.hpp"
#include "core/base/digest.hpp"
#include "core/base/file.hpp"
#include "core/base/log.hpp"
#include "wire/keyring.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;
using SigningRequest = openssl::Owned<X509_REQ, X509_REQ_free>;

std::string fingerprint_of(const EVP_PKEY& key) {
  return sha256(openssl::pem([&](BIO* out) { return PEM_write_bio_PUBKEY(out, &key); })).substr(0, 32);
}

bool is_key_of(const X509& certificate, const fs::path& file) {
  return fs::exists(file) && EVP_PKEY_eq(X509_get0_pubkey(&certificate), openssl::load_key(file).get()) == 1;
}

/// For a command that root runs on a service's kit.
void give_to_owner(const Kit& kit, const fs::path& file) {
  struct stat folder{};
  if (geteuid() == 0 &&
      (stat(kit.folder.c_str(), &folder) != 0 || chown(file.c_str(), folder.st_uid, folder.st_gid) != 0))
    throw_system_error("cannot give " + file.string() + " to the kit's owner");
}

/// After an installation that was cut short, the next key is already in use.
void settle_key(const Kit& kit) {
  if (!fs::exists(kit.certificate_file()) ||
      !is_key_of(*openssl::load_certificate(kit.certificate_file()), kit.next_key_file()))
    return;
  fs::rename(kit.next_key_file(), kit.key_file());
  sync_folder(kit.folder);
}

}  // namespace

Paper request_certificate(const Kit& kit, bool discard_pending) {
  settle_key(kit);
  if (discard_pending) fs::remove(kit.next_key_file());
  if (!fs::exists(kit.next_key_file())) save_key(kit.next_key_file(), new_key());
  give_to_owner(kit, kit.next_key_file());
  const openssl::Key key = openssl::load_key(kit.next_key_file());
  const SigningRequest request(X509_REQ_new());
  Identity holder = kit.identity;
  holder.outlives.merge(kit.keyring->revocations().ids_for(holder.name));
  write_subject(*X509_REQ_get_subject_name(request.get()), holder);
  openssl::check(
      X509_REQ_set_pubkey(request.get(), key.get()) == 1 && X509_REQ_sign(request.get(), key.get(), EVP_sha256()) > 0,
      "make a request");
  return {openssl::pem([&](BIO* out) { return PEM_write_bio_X509_REQ(out, request.get()); }), kit.identity,
          fingerprint_of(*key)};
}

Paper sign_request(const Authority& authority, const fs::path& request, std::optional<Duration> valid_for) {
  const std::string text = read_text(request);
  const SigningRequest parsed(PEM_read_bio_X509_REQ(openssl::reader(text).get(), nullptr, nullptr, nullptr));
  EVP_PKEY* key = parsed ? X509_REQ_get0_pubkey(parsed.get()) : nullptr;
  if (key == nullptr || X509_REQ_verify(parsed.get(), key) != 1)
    throw InputError(
        fmt::format("{} is not a request from `muster cert request`: {}", request.string(), openssl::take_error()));
  if (EVP_PKEY_is_a(key, "EC") != 1 || EVP_PKEY_get_bits(key) < 256)
    throw InputError(request.string() + " is not for an elliptic-curve key of at least 256 bits");
  const Identity asked = openssl::identity_of(*X509_REQ_get_subject_name(parsed.get()));
  Member member = authority.member(asked.name);
  if (!asked.same_as(member.identity))
    throw InputError(
        fmt::format("the request gives {} another role, organisation or edge than the project does", asked.name));
  member.valid_for = valid_for.value_or(member.valid_for);
  member.identity.outlives = asked.outlives;
  const std::string certificate = authority.issue(member, *key);
  return {certificate, openssl::identity_of(*openssl::parse_certificate(certificate, "it")), fingerprint_of(*key)};
}

void keep_revocations(const Kit& kit) { give_to_owner(kit, kit.keyring->revocations().save()); }

Identity install_certificate(const Kit& kit, const fs::path& certificate) {
  const openssl::Certificate given = openssl::load_certificate(certificate);
  const std::string pem = openssl::pem_of(*given);
  Identity holder;
  try {
    holder = kit.keyring->vouch_for(pem)->identity;
  } catch (const Error& error) {
    throw InputError(error.what());
  }
  if (!holder.same_as(kit.identity))
    throw InputError(fmt::format("{} is for the {} {}, but the kit is for the {} {}", certificate.string(),
                                 to_string(holder.role), holder.name, to_string(kit.identity.role), kit.identity.name));
  if (const std::string ended = holder.expiry(); !ended.empty()) throw InputError(ended);
  if (const std::int64_t start = openssl::start_of(*given); start > unix_time())
    throw InputError(fmt::format("{} is valid only from {}, and this machine has {}; mend whichever clock is wrong",
                                 certificate.string(), format_time(start), format_time(unix_time())));
  if (const std::string revoked = kit.keyring->revocations().objection(holder); !revoked.empty())
    throw InputError(revoked + ", and this one was requested before the kit knew of that; request another");
  settle_key(kit);
  if (!is_key_of(*given, kit.next_key_file()) && !is_key_of(*given, kit.key_file()))
    throw InputError(certificate.string() +
                     " is for a key that this kit does not have; install it where it was requested");
  write_file(kit.certificate_file(), pem);
  give_to_owner(kit, kit.certificate_file());
  settle_key(kit);
  return holder;
}

}  // namespace muster
