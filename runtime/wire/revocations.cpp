#include "wire/revocations.hpp"

#include <ranges>

#include <fmt/format.h>
#include <openssl/pem.h>

#include "core/base/digest.hpp"
#include "core/base/file.hpp"
#include "core/base/formats.hpp"
#include "core/base/log.hpp"

namespace muster {
namespace {

constexpr int revocations_format = 1;
constexpr int max_revocations = 10'000;
constexpr const char* for_revocation = "muster revocation\n";
constexpr const char* pem_label = "MUSTER REVOCATIONS";

}  // namespace

Revocations::Revocations(X509& authority, const std::filesystem::path& folder)
    : authority_(authority), sources_{{folder / file_name}} {
  list_.set_format(revocations_format);
}

void Revocations::keep_in(const std::filesystem::path& folder) {
  const std::scoped_lock lock(mutex_);
  sources_.push_back({folder / file_name});
  refresh(true);
}

proto::RevocationList Revocations::sign(const std::string& name, EVP_PKEY& key, const std::string& certificate) {
  if (!valid_name(name)) throw InputError(fmt::format("\"{:.100}\" is no participant's name", name));
  proto::Revocation::Statement statement;
  statement.set_name(name);
  statement.set_nonce(random_name());
  statement.set_time(unix_time());
  proto::RevocationList list;
  list.set_format(revocations_format);
  proto::Revocation& entry = *list.add_entries();
  entry.set_statement(statement.SerializeAsString());
  entry.set_signature(openssl::sign(key, for_revocation + entry.statement()));
  entry.set_certificate(certificate);
  return list;
}

proto::RevocationList Revocations::read(const std::filesystem::path& file) {
  const std::string text = read_text(file, std::size_t{32} << 20U);
  unsigned char* bytes = nullptr;
  long size = 0;
  proto::RevocationList list;
  const bool whole =
      PEM_bytes_read_bio(&bytes, &size, nullptr, pem_label, openssl::reader(text).get(), nullptr, nullptr) == 1 &&
      list.ParseFromArray(bytes, static_cast<int>(size));
  OPENSSL_free(bytes);
  if (!whole)
    throw InputError(
        fmt::format("{} is not a list of revocations, or is damaged: {}", file.string(), openssl::take_error()));
  require_known_format(file, static_cast<int>(list.format()), revocations_format);
  return list;
}

void Revocations::refresh(bool now) {
  // Every request asks, and a look at the files for each would slow them.
  if (!now && Clock::now() < next_look_) return;
  for (Source& source : sources_) {
    std::error_code absent;
    const auto written = std::filesystem::last_write_time(source.file, absent);
    if (absent || written == source.read_at) continue;
    for (const std::string& fault : merge(read(source.file), true, {}).faults)
      throw InputError(fmt::format("{} cannot be used: {}", source.file.string(), fault));
    source.read_at = written;
  }
  next_look_ = Clock::now() + Duration(200);
}

void Revocations::check_signature(const proto::Revocation& entry, bool held_before) const {
  openssl::Certificate admin;
  if (!entry.certificate().empty()) {
    admin = openssl::parse_certificate(entry.certificate(), "its signer's certificate");
    openssl::require_issued_by(authority_, *admin);
    const Identity signer = openssl::identity_of(*admin);
    if (signer.role != Role::project_admin)
      throw Error(fmt::format("it is signed by {}, who is no project admin", signer.name));
    // What an admin revoked while in good standing stays revoked.
    if (const std::string revoked = objection_held(signer); !revoked.empty() && !held_before) throw Error(revoked);
  }
  if (!openssl::is_signed_by(admin ? *admin : authority_, for_revocation + entry.statement(), entry.signature()))
    throw Error("it is not signed by this project's authority or admin");
}

Revocations::Outcome Revocations::merge(const proto::RevocationList& list, bool held_before, const Store& store) {
  Outcome outcome;
  for (const proto::Revocation& entry : list.entries()) {
    proto::Revocation::Statement statement;
    const std::string id = sha256(entry.statement()).substr(0, 32);
    const bool parsed =
        entry.ByteSizeLong() < 1500 && statement.ParseFromString(entry.statement()) && valid_name(statement.name());
    const bool known = parsed && times_.contains(statement.name()) && times_.at(statement.name()).contains(id);
    try {
      if (!parsed) throw Error("it is malformed");
      if (!known && list_.entries_size() == max_revocations)
        throw Error(fmt::format("a project can have at most {}", max_revocations));
      if (!known || store) check_signature(entry, held_before || known);
    } catch (const Error& error) {
      outcome.faults.push_back(
          fmt::format("the revocation of \"{:.64}\" is not valid: {}", statement.name(), error.what()));
      continue;
    }
    if (store) store(id, entry);
    outcome.names.push_back(statement.name());
    if (known) continue;
    times_[statement.name()][id] = statement.time();
    *list_.add_entries() = entry;
  }
  return outcome;
}

Revocations::Outcome Revocations::add(const proto::RevocationList& list, const Store& store) {
  const std::scoped_lock lock(mutex_);
  refresh(true);
  return merge(list, false, store);
}

void Revocations::restore(const proto::RevocationList& list) {
  const std::scoped_lock lock(mutex_);
  merge(list, true, {});
}

std::filesystem::path Revocations::save() {
  const std::scoped_lock lock(mutex_);
  refresh(true);
  const std::string bytes = list_.SerializeAsString();
  write_file(sources_.back().file, openssl::pem([&](BIO* out) {
               return PEM_write_bio(out, pem_label, "", reinterpret_cast<const unsigned char*>(bytes.data()),
                                    std::ssize(bytes)) > 0
                          ? 1
                          : 0;
             }));
  return sources_.back().file;
}

std::string Revocations::objection_held(const Identity& holder) const {
  const auto found = times_.find(holder.name);
  if (found == times_.end()) return "";
  for (const auto& [id, time] : found->second)
    if (!holder.outlives.contains(id))
      return fmt::format("the certificate of {} was revoked on {}", holder.name,
                         format_time(std::clamp<std::int64_t>(time, 0, std::int64_t{1} << 37U)));
  return "";
}

std::string Revocations::objection(const Identity& holder) {
  const std::scoped_lock lock(mutex_);
  refresh();
  return objection_held(holder);
}

std::set<std::string> Revocations::ids_for(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  refresh(true);
  if (!times_.contains(name)) return {};
  const auto ids = std::views::keys(times_.at(name));
  return {ids.begin(), ids.end()};
}

proto::RevocationList Revocations::all() {
  const std::scoped_lock lock(mutex_);
  refresh();
  return list_;
}

std::size_t Revocations::count() {
  const std::scoped_lock lock(mutex_);
  refresh();
  return list_.entries_size();
}

}  // namespace muster
