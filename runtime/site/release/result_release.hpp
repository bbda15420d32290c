#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "client/channel.hpp"
#include "core/base/audit.hpp"
#include "core/base/spool.hpp"
#include "core/job/task_context.hpp"
#include "protocols/site_protocol.hpp"
#include "site/release/privacy_ledger.hpp"
#include "site/release/side_reports.hpp"
#include "site/release/state_marks.hpp"

namespace muster {

/// Throws Error if `result` cannot be sent, or cannot be what its executor meant.
void check_sendable(Payload result, const TaskContext& context);

/// This Muster would not go on with a job as an earlier one began it. The reason reaches the submitter, whatever
/// `share_errors` says.
class ChangedByUpgrade : public Error {
 public:
  using Error::Error;
};

/// The site no longer has the saved state that a task starts from. The reason reaches the submitter too.
class LostState : public Error {
 public:
  using Error::Error;
};

struct ReleaseSetup {
  /// The signed job, with its traits. It must outlive the release.
  const JobSpec* job = nullptr;
  SitePolicy policy;
  /// The agent's workspace.
  std::filesystem::path workspace;
  /// Signs for the result protocols.
  const Kit* kit = nullptr;
  /// Lists each result before it leaves. A simulated site has none.
  const AuditLog* audit = nullptr;
  /// Holds the ledger and the site's state.
  Disk* disk = &real_disk();
  /// See StateMarks::History.
  std::vector<std::string> overrides;
  std::vector<std::string> earlier_jobs;
  /// Holds the forms that the protocols give a result, so that they take no more of the worker's memory.
  Spool* spool = nullptr;
};

/// What the server is told of the site's datasets with each result.
struct DataNews {
  /// By split, how often its rows have changed since this job, or the first that it goes on from, read it.
  std::map<std::string, std::uint32_t> changed_splits;
  /// Whether a number, such as -999, stands for a missing cell.
  bool number_marks = false;
  /// A split that the job scores, and whose files are those of `train`. Empty if there is none.
  std::string trained_split;
};

/// An answer to a task on its way out. Only ResultRelease can make, change or send one.
class Parcel {
 public:
  /// As the site's components see it.
  const Result& result() const { return result_; }

 private:
  friend class ResultRelease;
  Parcel() = default;

  Result result_;
  Answer answer_;
  proto::ReleaseFacts facts_;
  std::optional<GaussianNoise> noise_;
  std::vector<RecordNoise> record_noises_;
};

/// The one way out of a site's worker, for one job. It decides from the site's policy, the traits of the site's own
/// components and the signed job. A task passes its stages in this order:
///
///   begin    the state that the task starts from counts as a reading of the datasets that made it
///   excuse   a site with too few rows sits the task out
///   filters  the site's own filters are chosen by what the result is
///   pack     the result is screened, and the protocols give it its form, as by compression
///   charge   the ledger records its noise, and keeps it so that sending it again is free
///   seal     the protocols change it for this one sending, as by masking
///   address  the audit log lists it
///   send
///
/// A stage that the policy does not allow throws PolicyRefusal. One thread calls the stages.
class ResultRelease {
 public:
  /// Throws PolicyRefusal if the policy cannot protect the job.
  ResultRelease(ReleaseSetup setup, const ComponentHost& host, const std::string& job, const std::string& site,
                bool simulated, Channel& channel);

  /// Refuses a task that the policy does not name.
  void check_task(const std::string& task) const { setup_.policy.check_task(task); }
  /// Returns the site's answer if it sits the task out whatever the result would be.
  std::optional<Parcel> begin(const TaskInfo& task, DurableState& state);
  std::optional<Parcel> excuse(const Payload& result, const TaskInfo& task);
  /// `payload` is what would pass them.
  std::vector<Filter*> filters(FilterPoint point, const Payload& payload, const TaskContext& context);
  /// It also marks the state in the context, which the protocols may have changed.
  Parcel pack(Payload result, const DataNews& news, TaskContext& context);
  /// `state` is the version that the task leaves.
  void charge(Parcel& parcel, const proto::Task& task, const std::string& state);
  void seal(Parcel& parcel, const proto::Task& task);
  /// Puts in what the server needs to place the result. If the audit log fails, the result becomes a failure.
  void address(Parcel& parcel, const proto::Task& task, const TaskContext& context, bool ends_run) const;
  /// Returns whether the server has given its verdict.
  bool send(const Parcel& parcel, const std::stop_token& stop) { return channel_.send(Cleared(parcel.answer_), stop); }

  /// The answer to a task that has ended with the exception being handled.
  Parcel failure(Status status, const TaskInfo& task) const;
  Parcel aborted(const std::string& cause) const;
  /// What was charged for this very task before the worker started, unless the policy has changed since.
  std::optional<Parcel> charged(const proto::Task& task);
  /// The key to keep a task's result under.
  std::string key_of(const proto::Task& task, const Bytes& tensors) const;

  /// Whether the task is a step of a result protocol, rather than one for an executor.
  bool is_step(const std::string& task) const { return owner_of(task) != nullptr; }
  Parcel take_step(const proto::Task& task, const Payload& data);

  /// These two are safe from any thread.
  RowFloor& floor() { return floor_; }
  SideReports& side_reports() { return side_reports_; }

 private:
  static Parcel without_contents(Status status, std::string cause);
  Parcel sit_out(ReleaseKind kind, std::string cause) const;
  /// Takes out the metrics, the small bins and the free-form entries that the policy holds back.
  void screen_figures(Payload& result, ReleaseKind kind, const TaskContext& context, bool covered) const;
  /// A digest of the filters and the masks that the current result passes.
  std::string way_out(int controller) const;
  /// A digest of all in the policy that changes a result.
  std::string policy_digest() const;
  void check_ledger();
  /// Throws MachineFault if it has been swapped.
  void require_workspace() const;
  SiteProtocol* owner_of(const std::string& step) const;

  const ReleaseSetup setup_;
  const ComponentHost& host_;
  const std::string job_;
  const std::string site_;
  const bool simulated_;
  Channel& channel_;
  PrivacyGuard guard_;
  StateMarks marks_;
  RowFloor floor_;
  SideReports side_reports_;
  const PrivacyLedger ledger_;
  bool ledger_checked_ = false;
  /// Whether the last model that was packed had its executor's noise.
  bool model_covered_ = false;
  const std::vector<std::unique_ptr<SiteProtocol>> protocols_;

  /// Of the task that is passing the stages.
  struct Passage {
    bool dropped_state = false;
    std::optional<std::size_t> rows;
    /// What the result was when its filters were chosen, and those filters.
    std::optional<ReleaseKind> filtered_as;
    /// The tensors of which the executor has given only some rows.
    std::set<std::string> tables;
    PrivacyGuard::Chain chain;
  };
  Passage passage_;
};

}  // namespace muster
