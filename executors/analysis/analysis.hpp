#pragma once

// An analysis is one round, in which the controller asks the same sites for sums, several times over. A site builds the
// same controller from the signed job, and takes the columns, the formula and the masking from that, never from a task.
// Nothing is kept between attempts, so after a crash the round starts again, and gives the same bytes.
//
//   analysis.count          rows by category: the first task of every analysis but a table by site
//   analysis.sums           what each later step needs, such as a gradient and a Hessian
//   analysis.site_table     a site's own table, which the result shows
//   analysis.site_estimate  a site's own fit, for those sites that allow it

#include <muster/plugin.hpp>

#include "findings.hpp"
#include "sums/sums.hpp"

namespace muster::analysis {

namespace task {
inline constexpr const char* count = "analysis.count";
inline constexpr const char* sums = "analysis.sums";
inline constexpr const char* site_table = "analysis.site_table";
inline constexpr const char* site_estimate = "analysis.site_estimate";
}  // namespace task

/// What a site holds of one analysis.
class SiteHalf {
 public:
  virtual ~SiteHalf() = default;
  /// The rows that have all of the values that it needs.
  virtual std::size_t rows() const = 0;
  /// Adds the tensors. Throws TaskDeclined if they would show too few rows.
  virtual void answer(const std::string& task, const Payload& data, Payload& result, const AbortSignal& abort) = 0;
};

/// What a SiteHalf is made from.
struct SiteSetup {
  const Split& table;
  const DataSpec& data;
  std::string site;
  /// All that were asked.
  Names sites;
  std::int64_t floor;
  /// The site sends its true cells, and the server holds their totals to the floor.
  bool masked;
};

/// The sites of one attempt at an analysis. Those that answer the first task must answer all.
class Sites {
 public:
  Sites(Round& round, Findings& findings, std::optional<SecureAggregation> secure, const std::string& first_task,
        const std::string& split);

  /// Under masks there is one result, which holds the sum.
  std::vector<Result> ask(const std::string& task, Payload data = {});
  /// For a task that sites may sit out, which the findings then say. It is never masked.
  std::vector<Result> invite(const std::string& task, Payload data);

  /// Those that were asked at first, in order.
  const Names& asked() const { return asked_; }
  std::int64_t rows() const;
  /// The highest `min_count` among them.
  std::int64_t floor() const { return floor_; }

 private:
  Outcome broadcast(const std::string& task, Payload data, bool masked);
  void meet(const Outcome& first);

  Round& round_;
  Findings& findings_;
  std::optional<SecureAggregation> secure_;
  Names asked_;
  std::map<std::string, std::int64_t> rows_;
  std::int64_t floor_ = 1;
};

/// What the four controllers share.
class Analysis : public Controller {
 public:
  int rounds() const final { return 1; }
  bool needs_model() const final { return false; }
  RoundPolicy policy() const final { return policy_; }
  std::string result_folder() const final { return "analyses/" + name_; }
  TaskTraits task_traits(const std::string& task) const final;
  void check(const JobInfo& job) const final;
  void run_round(Round& round) final;

  const std::string& split() const { return split_; }
  bool hides_sites() const { return secure_ && !shows_sites(); }
  virtual Names columns() const = 0;
  /// Throws DataError if the table does not suit the analysis.
  virtual std::unique_ptr<SiteHalf> site_half(const SiteSetup& setup) const = 0;

 protected:
  Analysis(Options& options, const std::string& type);
  bool is_secure() const { return secure_.has_value(); }

  /// Whether the result has figures by site, so that masks would hide nothing.
  virtual bool shows_sites() const = 0;
  /// A sentence for a paper's methods.
  virtual std::string method() const = 0;
  /// Throws InputError.
  virtual void check_data(const DataSpec& data) const = 0;
  virtual void analyse(Sites& sites, const DataSpec& data, Findings& findings) const = 0;

 private:
  std::string type_;
  std::string name_;
  std::string split_;
  std::optional<SecureAggregation> secure_;
  RoundPolicy policy_;
};

/// How a site ends the sentence in which it declines for a small count.
inline constexpr const char* masks_would_help =
    "; under the controller's secure_aggregation only the totals of all sites need so many, unless the result is by "
    "site";

inline ReleaseKind release_of(const std::string& name) {
  return name == task::site_table || name == task::site_estimate ? ReleaseKind::summary : ReleaseKind::sum;
}

void add_describe(Registry& registry, const TypeTraits& traits);
void add_regressions(Registry& registry, const TypeTraits& traits);
void add_kaplan_meier(Registry& registry, const TypeTraits& traits);
void add_fitted_model(Registry& registry);

}  // namespace muster::analysis
