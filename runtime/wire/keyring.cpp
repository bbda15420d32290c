#include "wire/keyring.hpp"

#include "core/base/file.hpp"

namespace muster {
namespace {

constexpr std::size_t max_vouched = 4096;

std::shared_ptr<Credentials> parse(const std::string& pem, const std::string& origin) {
  auto parsed = std::make_shared<Credentials>(pem, openssl::parse_certificate(pem, origin));
  parsed->identity = openssl::identity_of(*parsed->certificate);
  return parsed;
}

}  // namespace

Keyring::Keyring(const Kit& kit)
    : files_{.folder = kit.folder},
      authority_(openssl::load_certificate(kit.authority_file())),
      revocations_(*authority_, kit.folder) {}

std::shared_ptr<const Credentials> Keyring::read_own() const {
  const auto own = parse(read_text(files_.certificate_file()), files_.certificate_file());
  // An installation replaces the certificate first, and may have been cut short before the key.
  for (const std::filesystem::path& file : {files_.key_file(), files_.next_key_file()}) {
    // A kit with no next key must have a key, and one with a next key may have had none yet.
    if (!std::filesystem::exists(file) &&
        (file == files_.next_key_file() || std::filesystem::exists(files_.next_key_file())))
      continue;
    own->key = openssl::load_key(file);
    if (X509_check_private_key(own->certificate.get(), own->key.get()) == 1) return own;
    openssl::take_error();
  }
  throw InputError(
      fmt::format("{} is not the key of {}", files_.key_file().string(), files_.certificate_file().string()));
}

std::shared_ptr<const Credentials> Keyring::own() {
  const std::scoped_lock lock(mutex_);
  std::error_code absent;
  const auto written = std::filesystem::last_write_time(files_.certificate_file(), absent);
  if (own_ && written == read_at_) return own_;
  try {
    own_ = read_own();
    read_at_ = written;
    fault_.clear();
  } catch (const Error& error) {
    // Someone is replacing the files, and the old ones serve until they have.
    if (!own_) throw;
    fault_ = error.what();
  }
  return own_;
}

std::shared_ptr<const Credentials> Keyring::vouch_for(const std::string& certificate_pem) {
  if (const std::scoped_lock lock(mutex_); vouched_.contains(certificate_pem)) return vouched_[certificate_pem];
  if (certificate_pem.size() > 65536) throw Error("a certificate is too large to be this project's");
  const auto other = parse(certificate_pem, "the certificate");
  openssl::require_issued_by(*authority_, *other->certificate);
  const std::scoped_lock lock(mutex_);
  if (vouched_.size() == max_vouched) vouched_.clear();
  return vouched_[certificate_pem] = other;
}

void Keyring::warn_of_expiry(const Log& log) {
  std::string warning = own()->identity.expiry(warn_ahead);
  if (const std::int64_t end = openssl::end_of(*authority_);
      end - unix_time() < std::chrono::seconds(warn_ahead).count())
    warning = fmt::format(
        "the project's authority ends on {}, and every kit with it; provision into a new folder, and hand out those "
        "kits",
        format_time(end));
  const std::scoped_lock lock(mutex_);
  if (fault_ != std::exchange(fault_told_, fault_) && !fault_.empty())
    log.warning("cannot take up the kit's new certificate: {}", fault_);
  if (warning.empty() || Clock::now() < next_warning_) return;
  next_warning_ = Clock::now() + std::chrono::days(1);
  log.warning("{}", warning);
}

}  // namespace muster
