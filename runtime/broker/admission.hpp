#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "broker/auditor.hpp"
#include "core/base/participant.pb.h"
#include "wire/kit.hpp"
#include "wire/revocations.hpp"

namespace muster {

/// "valid", "expired", "revoked" or "disabled", of the latest certificate that has been seen.
std::string standing_of(const proto::Participant& participant);

/// Who may come in, of those whom the authority has certified. Safe from any thread.
class Admission {
 public:
  /// Makes a change durable, or throws Error.
  using Save = std::function<void(const proto::Participant&)>;

  /// `edge` is the name of the edge that this guards, or empty at a server.
  Admission(std::string edge, Revocations& revocations, const std::vector<proto::Participant>& known, Save save,
            const Auditor& auditor, Log log);

  /// Throws Refusal unless the certificate is in good standing, and its holder is meant to dial this place.
  void admit(const Identity& peer);
  /// Why the certificate is not in good standing. Empty if it is.
  std::string objection(const Identity& holder) const;
  /// Remembers a certificate, unless it has a later one of that name.
  void note(const Identity& holder);

  /// Has the participant listed from now on, even if it has never connected.
  void remember(const std::string& name);
  void set_disabled(const std::string& name, bool disabled);
  /// At an edge: takes over the list of revoked and disabled participants from the server above.
  void adopt(const std::vector<proto::Participant>& barred);

  /// The participant's record. That of an unknown one has only its name.
  proto::Participant find(const std::string& name) const;
  std::vector<proto::Participant> all() const;
  /// Those that are disabled, or have had a certificate revoked.
  std::vector<proto::Participant> barred() const;

 private:
  void amend(const std::string& name, const std::function<void(proto::Participant&)>& change);

  /// With `revoked` filled in.
  proto::Participant judged(proto::Participant record) const;

  const std::string edge_;
  Revocations& revocations_;
  const Save save_;
  const Auditor& auditor_;
  const Log log_;
  std::mutex amending_;
  mutable std::mutex mutex_;
  std::map<std::string, proto::Participant> known_;
};

}  // namespace muster
