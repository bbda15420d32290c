#pragma once

// How a participant gets a certificate for a key that never leaves its machine. These throw InputError.

#include <optional>

#include "provisioning/authority.hpp"

namespace muster {

struct Paper {
  std::string pem;
  Identity holder;
  /// Of the key, for two people to compare.
  std::string fingerprint;
};

/// Makes the kit's next key, unless an earlier request has, and returns a request for it. The request lists the
/// revocations of its name that the kit knows of, so that the certificate outlives them.
Paper request_certificate(const Kit& kit, bool discard_pending = false);
/// Certifies the request's key for the member of that name, with the rights that the authority has on record.
Paper sign_request(const Authority& authority, const std::filesystem::path& request, std::optional<Duration> valid_for);
/// Writes the revocations that the kit has learned of into its folder.
void keep_revocations(const Kit& kit);
/// Makes the certificate and its key the kit's own. A crash leaves a kit that works, and doing it again is safe.
Identity install_certificate(const Kit& kit, const std::filesystem::path& certificate);

}  // namespace muster
