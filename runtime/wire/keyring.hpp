#pragma once

#include <map>
#include <mutex>

#include "core/base/clock.hpp"
#include "core/base/log.hpp"
#include "wire/openssl.hpp"
#include "wire/revocations.hpp"

namespace muster {

struct Credentials {
  std::string pem;
  openssl::Certificate certificate;
  Identity identity;
  /// The private key. Null if the certificate is another participant's.
  openssl::Key key;
};

/// A kit's certificate and key as they are on the disk now, and its authority. Safe from any thread.
class Keyring {
 public:
  explicit Keyring(const Kit& kit);

  /// The same object until another certificate is installed. Throws InputError if the files have never fitted together.
  std::shared_ptr<const Credentials> own();
  /// Throws Error unless the project's authority issued it. It may have expired.
  std::shared_ptr<const Credentials> vouch_for(const std::string& certificate_pem);
  const openssl::Certificate& authority() const { return authority_; }
  Revocations& revocations() { return revocations_; }
  /// Logs that the kit's certificate is near its end, at most once a day, or that a new one cannot be read.
  void warn_of_expiry(const Log& log);

 private:
  std::shared_ptr<const Credentials> read_own() const;

  const Kit files_;
  const openssl::Certificate authority_;
  Revocations revocations_;
  std::mutex mutex_;
  std::shared_ptr<const Credentials> own_;
  std::filesystem::file_time_type read_at_;
  std::map<std::string, std::shared_ptr<const Credentials>> vouched_;
  Instant next_warning_;
  std::string fault_;
  std::string fault_told_;
};

}  // namespace muster
