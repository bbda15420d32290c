#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <muster/context.hpp>

#include "core/job/component_entry.hpp"
#include "core/job/job_terms.hpp"
#include "core/plugins/version_range.hpp"

namespace muster {

/// The components of one side: the server or a site.
struct SideSpec {
  /// Controllers at the server, executors at a site.
  std::vector<ComponentEntry> actors;
  std::vector<ComponentEntry> data_filters;
  std::vector<ComponentEntry> result_filters;
  std::vector<ComponentEntry> handlers;
  std::vector<ComponentEntry> shared;
  std::vector<ComponentEntry> datasets;
};

/// The sites that a job needs before it starts.
struct SiteNeeds {
  std::size_t min = 1;
  std::vector<std::string> required;
  /// Patterns; empty for any site.
  std::vector<std::string> only;
  /// The sites that only score models. The job waits for them, as for those that are `required`.
  std::vector<std::string> external;

  /// The job has no `sites.min`, `cohort` or `quorum`, so it means all: before round 1 it waits for each name in
  /// `only`, and for connected sites that are busy.
  bool wants_all = false;

  /// What it needs before round 1, of the sites other than those that have `refused` it.
  SiteNeeds at_start(const std::map<std::string, std::string>& refused = {}) const;
  bool allows(const std::string& site) const;
  /// What `present`, which is sorted, lacks, by site name where it can. Empty if the needs are met.
  std::string shortfall(const std::vector<std::string>& present) const;
  /// A clause to follow that, on the first name in `required` or `only` that is not `known`. Empty if all are.
  std::string never_seen(const std::vector<std::string>& known) const;
};

/// job.yml. Building its components writes their defaults into `root`, so a copy is for one thread at a time.
struct JobSpec {
  std::filesystem::path folder;
  std::shared_ptr<Setting> root;
  std::string name;
  std::int64_t seed = 0;
  SiteNeeds sites;
  std::optional<ComponentEntry> model;
  std::optional<EarlierWeights> earlier_weights;
  /// The versions that it takes, by a plugin's name.
  std::map<std::string, VersionRange> plugins;
  DataSpec data;
  JobTerms terms;
  /// Whether sites get the final and best models.
  bool share_result = true;
  SideSpec server;
  SideSpec site;
  JobInfo info(std::string id) const {
    return {.id = std::move(id),
            .name = name,
            .folder = folder,
            .data = data,
            .min_sites = std::max<std::size_t>(std::max(sites.min, sites.required.size()) - sites.external.size(), 1),
            .has_model = model.has_value(),
            .buffers = model ? model->buffers : std::vector<std::string>(),
            .frozen = model ? model->frozen : std::vector<std::string>()};
  }
  /// The executor that takes `task` at a site, if any.
  const ComponentEntry* executor_of(const std::string& task, const std::string& at) const;
  /// Its `dataset`. Empty if it names none.
  std::string dataset_of(const std::string& task, const std::string& at) const;
  /// The datasets that a site's executors name.
  std::set<std::string> datasets_at(const std::string& at) const;
};

/// Reads job.yml with each `--set` applied. It builds no component, so add_traits() has yet to complete it. Messages
/// call the file `shown_as`.
JobSpec parse_job(const std::string& text, const std::filesystem::path& folder,
                  const std::vector<std::string>& overrides, const std::string& shown_as = "job.yml");
JobSpec load_job(const std::filesystem::path& folder, const std::vector<std::string>& overrides,
                 const std::string& shown_as = "job.yml");
/// Declares job.yml's keys to a reader that is describing.
void declare_job(OptionReader& reader);

}  // namespace muster
