#pragma once

#include "core/job/task_context.hpp"
#include "protocols/site_protocol.hpp"
#include "site/release/privacy_guard.hpp"
#include "site/release/privacy_ledger.hpp"

namespace muster {

/// Throws Error if `result` cannot be sent, or cannot be what its executor meant.
Answer encode_result(const Payload& result, const TaskContext& context, const PackedList& packed = {});

struct ReleaseSetup {
  JobTerms terms;
  /// The agent's workspace.
  std::filesystem::path workspace;
  /// Signs for the result protocols.
  const Kit* kit = nullptr;
  /// Holds the ledger and the site's state.
  Disk* disk = &real_disk();
};

/// The one way from a result's last filter to the wire. Its three stages come in this order:
///
///   pack     the privacy guard screens the result, and the protocols give it its form, as by compression
///   charge   the ledger records its noise, and keeps it so that sending it again is free
///   seal     the protocols change it for this one sending, as by masking
class ResultRelease {
 public:
  /// Throws PolicyRefusal if the policy cannot protect the job.
  ResultRelease(ReleaseSetup setup, const SitePolicy& policy, const ComponentHost& host, const std::string& job,
                const std::string& site, bool simulated);

  struct Parcel {
    Answer answer;
    PrivacyGuard::Protection protection;
  };
  /// Takes out of `result` what may not leave. The protocols may save state in the context.
  Parcel pack(Payload& result, TaskContext& context) const;
  /// Throws PolicyRefusal if a budget would be exceeded.
  void charge(Parcel& parcel, const proto::Task& task) const;
  void seal(Answer& answer, ReleaseKind release, const proto::Task& task);

  /// What was charged for this very task before the worker started.
  std::optional<Parcel> charged(const proto::Task& task) const;
  /// The key to keep a task's result under.
  std::string key_of(const proto::Task& task, const Bytes& tensors) const;

  /// Whether the task is a step of a result protocol, rather than one for an executor.
  bool is_step(const std::string& task) const { return owner_of(task) != nullptr; }
  /// Answers such a step. Throws Error.
  Answer take_step(const std::string& task, const Payload& data);

 private:
  SiteProtocol* owner_of(const std::string& step) const;

  const ReleaseSetup setup_;
  const SitePolicy& policy_;
  const ComponentHost& host_;
  const PrivacyGuard guard_;
  const PrivacyLedger ledger_;
  const std::vector<std::unique_ptr<SiteProtocol>> protocols_;
};

}  // namespace muster
