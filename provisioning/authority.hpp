#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "wire/openssl.hpp"

namespace muster {

struct Credentials {
  std::string certificate_pem;
  std::string key_pem;
};

/// A project's certificate authority. All keys are ECDSA on P-256.
class Authority {
 public:
  static Authority create(const std::string& project);
  /// From a folder that `save` wrote. Throws InputError.
  static Authority load(const std::filesystem::path& folder);
  void save(const std::filesystem::path& folder) const;

  std::string certificate_pem() const;
  /// A new key and its certificate. Only a server's can serve, under the names in `hosts`, and only others' can dial.
  Credentials issue(const Identity& identity, const std::vector<std::string>& hosts, Duration valid_for) const;

 private:
  Authority(openssl::Certificate certificate, openssl::Key key)
      : certificate_(std::move(certificate)), key_(std::move(key)) {}

  openssl::Certificate certificate_;
  openssl::Key key_;
};

}  // namespace muster
