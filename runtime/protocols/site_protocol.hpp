#pragma once

// A result protocol changes the form in which a task's results travel: leaving out unchanged tensors, compression, and
// the two kinds of masks. Each has a half at the site, here, and a half at the server, in server_protocol.hpp. Both
// halves take their terms from the signed job, and decide for each task whether they apply.

#include <functional>
#include <memory>
#include <optional>

#include "core/job/task_context.hpp"
#include "core/tensor/unchanged.hpp"
#include "wire/kit.hpp"
#include "wire/messages.pb.h"

namespace muster {

/// A step needs what the site's worker had in memory before it was started again. The round can simply be repeated.
class LostKeys : public Error {
 public:
  using Error::Error;
};

constexpr bool can_be_masked(ReleaseKind kind) {
  return kind != ReleaseKind::summary && kind != ReleaseKind::evaluation;
}

/// A filtered result on its way to being encoded.
struct OutgoingResult {
  Payload payload;
  ReleaseKind release = ReleaseKind::update;
  /// How those of its tensors decode that no longer are what they stand for.
  PackedList packed;
  UnchangedList unchanged;
  /// It has noise or will have masks, so which of its tensors and rows travel must not depend on the site's data.
  bool has_fixed_form = false;

  /// Whether it holds a change to the model that `context` says its task brought.
  bool changes_model(const Context& context) const {
    return payload.kind != PayloadKind::metrics && payload.kind != PayloadKind::custom &&
           !context.task_data()->tensors.empty();
  }
};

/// A site's half of a result protocol, for one job. One thread calls it.
class SiteProtocol {
 public:
  virtual ~SiteProtocol() = default;

  virtual bool applies_to(int controller, ReleaseKind release) const = 0;
  /// The key of the saved state that pack() would add to this result, after its filters. Empty if there is none.
  virtual std::string state_added_to(const OutgoingResult& /*result*/, const Context& /*context*/) const { return {}; }
  /// Changes a result once, before the ledger and the cache keep it. It may save state in the context.
  virtual void pack(OutgoingResult& result, TaskContext& context) const = 0;
  /// Changes the encoded tensors each time that they are sent, also when they come from the cache. Returns whether
  /// masks now hide them. Throws Error.
  virtual bool seal(const proto::Task& /*task*/, const proto::PayloadHead& /*head*/, Blob& /*tensors*/) {
    return false;
  }
  /// The key to keep the task's result under, if the server's key cannot be trusted for that.
  virtual std::optional<std::string> key_of(const proto::Task& /*task*/, const Bytes& /*tensors*/) const {
    return std::nullopt;
  }

  /// Whether this task is one of the protocol's own steps. A step passes no filter and reaches no executor.
  virtual bool is_step(std::string_view /*task*/) const { return false; }
  /// Answers such a step. Throws Error, whose message is about the protocol alone.
  virtual Payload take_step(const proto::Task& task, const Payload& /*data*/) {
    throw Error(task.name() + " is no step");
  }
};

/// What the protocols know of their site. What it refers to must outlive them.
struct SiteProtocolSetup {
  const JobTerms& terms;
  std::string job;
  std::string site;
  /// The job's folder in the agent's workspace.
  std::filesystem::path folder;
  const Kit* kit = nullptr;
  /// In a simulation, one certificate speaks for many sites.
  bool shared_certificates = false;
  /// The jobs that this one goes on from, latest first. Their folders lie beside its own.
  std::vector<std::string> earlier_jobs;
  /// Whether a peer in a task's sum counts toward the fewest that the site wants. Throws Error if it may not be in it.
  std::function<bool(const std::string& task, const std::string& peer, const Identity& certified)> counts;
  /// That number, for a controller. 0 for no demand beyond the job's threshold.
  std::function<std::size_t(int controller)> least_counted;
};

/// The site's halves, in the order in which a result passes them.
std::vector<std::unique_ptr<SiteProtocol>> site_protocols(const SiteProtocolSetup& setup);

}  // namespace muster
