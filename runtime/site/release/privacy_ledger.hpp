#pragma once

#include <filesystem>
#include <optional>

#include <muster/record_privacy.hpp>

#include "client/channel.hpp"
#include "core/base/disk.hpp"
#include "site/site_policy.hpp"

namespace muster {

inline std::filesystem::path ledger_folder(const std::filesystem::path& workspace, const std::string& site) {
  return workspace / "privacy" / site;
}

/// What one site has spent of its privacy, over all jobs: ledger.json in a folder of the agent's workspace. A lock on
/// that folder makes each charge one transaction, whichever worker makes it.
class PrivacyLedger {
 public:
  /// The job's results that carry noise are kept in `results`.
  PrivacyLedger(std::filesystem::path folder, std::string job, std::filesystem::path results, Disk& disk = real_disk())
      : folder_(std::move(folder)), job_(std::move(job)), results_(std::move(results)), disk_(disk) {}

  struct Charge {
    /// The noise that hides the whole site.
    std::optional<GaussianNoise> noise;
    std::vector<std::string> datasets;
    const Budgets& budgets;
    /// Kept with the answer.
    proto::ReleaseFacts facts;
    /// The noise that hides single records.
    std::vector<RecordNoise> records;
    /// The jobs that this one goes on from. Its cost to a record includes theirs, since its model does.
    std::vector<std::string> earlier_jobs;
    /// The job also sends updates with no noise, so that it promises a record nothing.
    bool has_bare_updates = false;
  };
  /// Stores the answer, with what has now been spent, and charges it: both or neither. Throws PolicyRefusal if a budget
  /// would be exceeded, and Error if the ledger cannot be read or written.
  void charge(const proto::Task& task, const Charge& charge, Answer& answer) const;
  /// The answer that was charged for this very task. Sending it again is free.
  std::optional<std::pair<Answer, proto::ReleaseFacts>> find(const proto::Task& task) const;
  /// Throws PolicyRefusal if it lacks any of these releases, which are by job: it has been lost, or put back from an
  /// older copy.
  void require_at_least(const std::map<std::string, std::uint64_t>& releases) const;
  /// The epsilon that all jobs together have spent of the dataset, in the budget's unit and at its delta. With `more`,
  /// what that would become for one record.
  double epsilon_spent(const std::string& dataset, const Budget& budget, std::span<const RecordNoise> more = {}) const;

 private:
  std::filesystem::path folder_;
  std::string job_;
  std::filesystem::path results_;
  Disk& disk_;
};

}  // namespace muster
