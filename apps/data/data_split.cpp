#include "data/data_split.hpp"

#include <cmath>
#include <map>
#include <random>
#include <ranges>

#include <fmt/format.h>

#include <muster/parallel.hpp>
#include <muster/text.hpp>

#include "core/base/file.hpp"
#include "data/census.hpp"
#include "site/site_config.hpp"

namespace muster::cli {
namespace {

/// One split of the dataset, and which of its rows each site gets.
struct Dealt : Census::Part {
  std::vector<Rows> hands;
};

/// Where each site's share ends, from 0 to 1, for a draw from the symmetric Dirichlet distribution.
std::vector<double> draw_bounds(std::size_t sites, double alpha, std::mt19937_64& random) {
  // Gamma(a) is Gamma(a + 1) times U^(1/a). Its logarithm survives a small a, where the value itself would be 0.
  std::gamma_distribution<double> gamma(alpha + 1);
  std::exponential_distribution<double> minus_log_uniform;
  std::vector<double> bounds(sites);
  for (double& bound : bounds) {
    bound = std::log(gamma(random));
    bound -= minus_log_uniform(random) / alpha;
  }
  const double largest = std::ranges::max(bounds);
  double total = 0;
  for (double& bound : bounds) bound = total += std::exp(bound - largest);
  for (double& bound : bounds) bound /= total;
  return bounds;
}

/// A class has the same shares in every split, so that a site's test data looks like its training data.
void deal(std::vector<Dealt>& splits, const DataSplit& request, std::mt19937_64& random) {
  std::map<std::int64_t, std::vector<double>> bounds;
  for (Dealt& dealt : splits) {
    std::map<std::int64_t, Rows> groups;
    for (std::int64_t row = 0; std::cmp_less(row, dealt.split->size()); ++row)
      groups[request.dirichlet ? dealt.classes[row] : 0].push_back(row);
    dealt.hands.assign(request.sites, {});
    for (auto& [label, rows] : groups) {
      if (request.dirichlet && !bounds.contains(label))
        bounds[label] = draw_bounds(request.sites, *request.dirichlet, random);
      std::ranges::shuffle(rows, random);
      auto next = rows.begin();
      for (std::size_t site = 0; site < request.sites; ++site) {
        const double bound = request.dirichlet ? bounds[label][site]
                                               : static_cast<double>(site + 1) / static_cast<double>(request.sites);
        const auto end = rows.begin() + std::llround(bound * static_cast<double>(rows.size()));
        dealt.hands[site].insert(dealt.hands[site].end(), std::exchange(next, end), end);
      }
    }
    for (Rows& hand : dealt.hands) std::ranges::sort(hand);
  }
}

void deal_until_all_can_train(std::vector<Dealt>& splits, const DataSplit& request) {
  const auto train = std::ranges::find(splits, "train", &Dealt::name);
  if (train != splits.end() && train->split->size() < request.sites)
    throw InputError(fmt::format("{} training samples are too few for {} sites", train->split->size(), request.sites));
  std::mt19937_64 random(request.seed);
  for (int draw = 0; draw < 100; ++draw) {
    deal(splits, request, random);
    if (train == splits.end() || std::ranges::none_of(train->hands, &Rows::empty)) return;
  }
  throw InputError("in 100 draws, some site always got no training sample; use fewer sites or a larger --dirichlet");
}

std::string site_name(std::size_t index) { return fmt::format("site-{}", index + 1); }

void write_site(const DataSplit& request, Setting settings, const std::vector<Dealt>& splits, std::size_t site) {
  const std::filesystem::path folder = request.out / site_name(site);
  std::filesystem::create_directories(folder);
  Setting& dataset = *settings.find("datasets")->find(request.dataset);
  for (const Dealt& dealt : splits) {
    Setting& files = dataset.put(dealt.name, {});
    for (const auto& [key, file] : dealt.split->write(dealt.hands[site], folder / dealt.name))
      if (key.empty())
        dataset.put(dealt.name, Setting::scalar(file.filename()));
      else
        files.put(key, Setting::scalar(file.filename()));
  }
  write_file(folder / "site.yml", to_yaml(settings));
}

Setting command_setting(const std::vector<std::string>& words) {
  Setting list;
  for (const std::string& word : words) list.add(Setting::scalar(word));
  return words.size() == 1 ? list.items.front() : list;
}

/// Gives each secret's file by its full path.
void root_secrets(Setting& setting, const std::filesystem::path& folder) {
  for (Setting& item : setting.items) root_secrets(item, folder);
  if (Setting* file = setting.find("file"); file != nullptr && setting.items.size() == 1)
    file->text = folder / file->text;
}

/// The source's settings as a site in another folder needs them: this dataset alone, and programs by full path.
Setting settings_for_sites(const SiteConfig& config, const DataSplit& request, const Dataset& source) {
  Setting settings = load_yaml(request.config);
  settings.find("datasets")->items.remove_if([&](const Setting& other) { return other.key != request.dataset; });
  // A split that was held out gets files of its own, so that no group is trained on at one site and scored at another.
  // The column of groups keeps its role, so that no job takes it for an input.
  Setting& dataset = settings.find("datasets")->items.front();
  if (const auto form = source.written_form()) dataset.items = parse_yaml(form->entry, "a written dataset").items;
  if (Setting* holdout = dataset.find("holdout"))
    holdout->items.remove_if([](const Setting& entry) { return entry.key != "group"; });
  dataset.items.remove_if([](const Setting& entry) { return entry.key == "holdout" && entry.items.empty(); });
  if (settings.find("python") != nullptr) settings.put("python", command_setting(config.resources.python));
  for (const auto& [name, command] : config.resources.environments)
    settings.find("environments")->put(name, command_setting(command));
  if (Setting* components = settings.find("components"))
    root_secrets(*components, absolute(request.config).parent_path());
  if (config.code.plugins.empty()) return settings;
  Setting& plugins = settings.put("plugins", {});
  for (const auto& path : config.code.plugins) plugins.add(Setting::scalar(path));
  return settings;
}

}  // namespace

std::vector<Row> split_dataset(const DataSplit& request) {
  require_empty_folder(request.out);
  const SiteConfig config = SiteConfig::load(request.config);
  const ComponentEntry& entry = config.dataset(request.dataset);
  Catalog catalog;
  config.code.load_plugins(catalog);
  std::vector<std::shared_ptr<Component>> built;
  auto& dataset = static_cast<Dataset&>(*entry.build(catalog, built));

  const Census census(dataset, {.use = DataSpec::Use::survey, .to_write = true});
  std::vector<Dealt> splits;
  for (const Census::Part& part : census.parts) {
    if (request.dirichlet && part.classes.size() != part.split->size())
      throw InputError("--dirichlet skews classes, and this dataset's labels are measurements");
    splits.push_back({part});
  }
  if (splits.empty())
    throw InputError(fmt::format("{}: the dataset \"{}\" lists no split", entry.setting->where, request.dataset));
  std::ranges::stable_partition(splits, [](const Dealt& dealt) { return dealt.name == "train"; });
  deal_until_all_can_train(splits, request);
  const Setting settings = settings_for_sites(config, request, dataset);
  parallel_for(request.sites, [&](std::size_t site) { write_site(request, settings, splits, site); });
  std::vector<Row> table{census.header({"SITE", "SPLIT"})};
  for (std::size_t site = 0; site < request.sites; ++site)
    for (const Dealt& dealt : splits)
      table.push_back(census.count({site_name(site), dealt.name}, dealt, dealt.hands[site]));
  return table;
}

}  // namespace muster::cli
