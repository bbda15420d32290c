#pragma once

#include "site/site_config.hpp"

namespace muster::cli {

/// What a job asks of a site, as the site works it out from the signed job and its own settings.
struct JobReview {
  std::vector<std::string> datasets;
  /// Which of their columns it reads, as in "age, sex, disease (the label)".
  std::string columns;
  /// What would leave, in sentences. Empty if the site would refuse the job for that, or lacks one of its components.
  std::vector<std::string> releases;
  /// It carries plugins, which have not been loaded.
  bool has_plugins = false;
  /// Why the site's standing policy refuses the job. Empty if it does not.
  std::string obstacle;
};

/// `folder` has the job's files. It opens no dataset, and loads and runs none of the job's code.
JobReview review_job(SiteConfig config, const OpenedBundle& bundle, const std::filesystem::path& folder,
                     const std::string& site);

}  // namespace muster::cli
