#pragma once

// What the leak test draws from a seed: the sites' policies and tables, a job, and what its submitter does next.

#include <array>
#include <set>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "support/chance.hpp"

namespace muster::test {

using Json = nlohmann::json;

inline constexpr std::array site_names{"site-1", "site-2", "site-3"};
/// Of every filter that adds noise. It is so small that anything which has not passed such a filter stands out.
inline constexpr double noise_clip = 1e-5;

/// One job, from its submission, its cloning or its retuning until it ends.
struct Stage {
  enum class Begins { submitted, cloned, retuned };

  Begins begins = Begins::submitted;
  /// All `--set` assignments so far.
  std::vector<std::string> overrides;
  /// Each site's site.yml, in the order of `site_names`.
  std::array<Json, 3> sites;
};

struct DrawnStudy {
  Json job;
  std::vector<Stage> stages;
};

/// `data` is the folder of the tables: large-SPLIT.csv, and one-SPLIT.csv and three-SPLIT.csv with so many rows.
/// With `hides_records`, executors may add noise for each record, and the sites may have budgets for that.
DrawnStudy draw_study(Chance& chance, const std::string& data, bool hides_records = false);

}  // namespace muster::test
