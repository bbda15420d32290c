#pragma once

#include "core/job/task_context.hpp"
#include "secure/masker.hpp"
#include "site/release/privacy_guard.hpp"
#include "site/release/privacy_ledger.hpp"

namespace muster {

/// Throws Error if `result` cannot be sent, or cannot be what its executor meant.
Answer encode_result(const Payload& result, const TaskContext& context, const PackedList& packed = {});

struct ReleaseSetup {
  JobTerms terms;
  /// The agent's workspace.
  std::filesystem::path workspace;
  /// Signs for secure aggregation.
  const Kit* kit = nullptr;
};

/// A result's way from the last filter to the wire: the privacy guard, compression, the ledger, and masking.
class ResultRelease {
 public:
  /// Throws PolicyRefusal if the policy cannot protect the job.
  ResultRelease(ReleaseSetup setup, const SitePolicy& policy, const ComponentHost& run, const std::string& job,
                const std::string& site, bool simulated);

  struct Parcel {
    Answer answer;
    PrivacyGuard::Protection protection;
  };
  /// Screens and compresses. What compression drops goes into the context's durable state.
  Parcel pack(Payload& result, TaskContext& context) const;
  /// Charges its noise, if it has any. It must not leave before.
  void release(Parcel& parcel, const proto::Task& task) const;
  /// What was released for this task before the worker started.
  std::optional<Parcel> released(const proto::Task& task) const;

  /// Keeps the answer's tensors for secure aggregation, and returns it with an advert of fresh keys in their place.
  Answer hold(Answer answer, const proto::Task& task);
  /// The key to keep a task's result under. For a sum it is the site's own digest of the task, or a server could have
  /// an old result pass for a new task's.
  std::string key_of(const proto::Task& task, const Bytes& tensors) const;
  /// Answers a step of secure aggregation. Throws Error.
  Answer take_step(const std::string& task, const Payload& data);

 private:
  std::vector<Tensor> compressed(const Payload& update, TaskContext& context, PackedList& packed) const;

  const ReleaseSetup setup_;
  const SitePolicy& policy_;
  const ComponentHost& run_;
  const std::string job_;
  const std::string site_;
  const bool simulated_;
  const PrivacyGuard guard_;
  const PrivacyLedger ledger_;
  std::unique_ptr<secure::Masker> masker_;
};

}  // namespace muster
