#pragma once

// What components declare about themselves, so that the runtime can check a job and protect a site without knowing any
// of them by name. A site takes all of this from its own components and the signed job, never from the server.

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace muster {

class Controller;
class Options;
struct JobInfo;

/// What a task's result gives away of a site. It decides how the result is protected on its way out.
enum class ReleaseKind {
  /// A change to the task's model. It can be noised, sparsified and masked.
  update,
  /// A model that the server will look at by itself, rather than as a part of a mean.
  own_model,
  /// A `custom` payload of which the server needs only the sum over the sites, so that it can be masked.
  sum,
  /// A payload that cannot be summed, and so leaves unmasked even under secure aggregation.
  summary,
  /// The metrics of a model.
  evaluation,
};

/// As in "the site's own model".
std::string_view describe(ReleaseKind kind);

/// The task that asks a site for a job's first model. See Model::from_site.
inline constexpr std::string_view first_model_task = "submit_model";

/// Begins the names of the tensors in a summary that hold metrics, which `share_metrics: false` keeps at the site.
inline constexpr std::string_view scores_prefix = "scores/";

/// Begins the names of i64 tensors that hold counts of rows, with -1 for one that is withheld. Unless the result is
/// masked, a site lets none of them leave that is from 1 to its `min_count` less one.
inline constexpr std::string_view counts_prefix = "counts/";

/// Whether a job's result will show one site's own figures, which masks then do not hide.
enum class BySite {
  no,
  /// A site that requires secure aggregation refuses the job.
  always,
  /// A site that requires it, or that has `share_site_estimates: false`, sits the task out. If the task asks for the
  /// site's own model, so does any site that lacks `share_local_models: true`.
  if_allowed,
};

/// What a controller declares about one of its tasks.
struct TaskTraits {
  /// What it asks the sites for. Nothing if that is left to their executors.
  std::optional<ReleaseKind> release;
  /// The splits that it has the sites read, which `muster site check` then tries.
  std::vector<std::string> splits;
  /// Edges answer the task with rounds of their own. See AtEdges::train.
  bool rounds_at_edges = false;
  /// The task carries control variates that the executor must apply. See control_prefix.
  bool control_variates = false;
  /// The columns of a table that it has the sites read, beside the job's `data.columns`. `muster site check --job` runs
  /// such a task with no data.
  std::vector<std::string> columns;
  BySite by_site = BySite::no;
  /// The one type of executor that can answer it. Empty if any may.
  std::string executor;
};

/// A task that a component needs answered, and that users should not have to write an executor for.
struct HelperTask {
  std::string name;
  /// The job's executors for this other task stand for the sites' data.
  std::string beside;
  /// The type of executor that is added beside each of those that has the option `dataset`, with the same `dataset` and
  /// `sites`. If this is empty, they answer the task themselves.
  std::string type;
  /// What leaves the site, and how to do without it. A site that allows only noised or masked results refuses with
  /// these words. If this is empty, the task is one of its controller's, and goes by the traits that that declares.
  std::string sends;
};

/// The part of a job's round that falls to one edge.
struct EdgeShare {
  /// How many of the sites that dial the edge are in the round.
  std::size_t sites = 0;
  /// Whether the job's round needs a result from each of them.
  bool needs_all = true;
  /// How many rounds the job's controller has.
  int job_rounds = 0;
};

/// What is declared of a type as it is registered, for those that must know without building a component of it.
struct TypeTraits {
  /// For a controller or a model: the helpers that it needs in this job.
  std::function<std::vector<HelperTask>(const JobInfo& job)> helpers;
  /// A model that has no architecture, so that the result folder needs no inference.json.
  bool only_tensors = false;
  /// An executor that reads its dataset through Samples and looks at its abort signal after each batch, so that
  /// `muster site check` can try it on one batch.
  bool works_in_batches = false;
  /// An executor that reads a dataset's files by itself, as a script does, so that the site cannot count its rows.
  bool reads_own_files = false;
  /// The aggregator that edges use for AtEdges::average. Edges load no plugins, so only a built-in type can be it.
  bool averages_at_edges = false;
  /// Likewise, makes the controller that edges run for AtEdges::train, from the entry of the job's controller. It must
  /// have the same number of rounds for each of the job's.
  std::function<std::shared_ptr<Controller>(Options& entry, const EdgeShare& share)> edge_rounds;
  /// What the names of its tasks stand for. Where site.yml names one of them, it means every result of that kind,
  /// whatever a job calls the task.
  std::map<std::string, ReleaseKind> usual_tasks;
  /// A filter that makes each site keep its own values of some tensors, so that no site scores the server's model.
  bool keeps_local_layers = false;
};

}  // namespace muster
