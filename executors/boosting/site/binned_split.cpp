#include "binned_split.hpp"

#include <cmath>
#include <numeric>

#include <dlfcn.h>
#include <fmt/format.h>

#include <muster/files.hpp>

#include "scores.hpp"

namespace muster::boosting {
namespace {

/// The trees are the same on any device, so a GPU that cannot be used is no reason to fail a job.
std::unique_ptr<BinnedRows> rows_on_device(RowsSetup setup, Context& context) {
  const std::string& device = context.resources().device;
  if (!device.starts_with("cuda")) return rows_on_cpu(std::move(setup));
  const int number = device == "cuda" ? 0 : std::stoi(device.substr(device.find(':') + 1));
  void* library = dlopen((install_prefix() / "lib/muster/support/boosting_cuda.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  const auto* module = library != nullptr ? static_cast<const GpuModule*>(dlsym(library, gpu_module_symbol)) : nullptr;
  const char* obstacle = module != nullptr ? module->obstacle(number) : "its Muster was built without nvcc";
  if (obstacle == nullptr) return module->open(number, setup);
  if (setup.trained) context.warn(fmt::format("grows its trees on the CPU, and not on {}: {}", device, obstacle));
  return rows_on_cpu(std::move(setup));
}

}  // namespace

BinnedSplit::BinnedSplit(std::string name, const SiteRows& source, const Names& columns, const Edges& edges,
                         const Objective& objective, Context& context)
    : name_(std::move(name)), labels_(source.labels()), counted_(labels_.counted()) {
  const int threads = context.resources().threads;
  RowsSetup setup{bin_values(source.features(columns), edges, threads),
                  labels_.values,
                  labels_.all_weights(),
                  objective.terms(),
                  name_ == "train",
                  threads};
  weight_ = std::accumulate(setup.weights.begin(), setup.weights.end(), 0.0);
  int sign = 0;
  for (std::size_t row = 0; row < setup.labels.size() && objective.kind == Loss::poisson; ++row)
    log_factorials_ += lgamma_r(setup.labels[row] + 1.0, &sign) * setup.weights[row];
  if (objective.kind == Loss::cox) {
    risk_sets_.emplace(labels_.values, weights_ = setup.weights);
    counted_ = labels_.events();
    weight_ = labels_.weight_of_events();
  }
  rows_ = rows_on_device(std::move(setup), context);
}

Slope BinnedSplit::find_slopes() {
  return rows_->find_slopes(risk_sets_ ? risk_sets_->slopes(rows_->predictions()) : std::vector<Slope>());
}

double BinnedSplit::sum_of(const std::string& metric) {
  static const std::map<std::string, RowMetric> by_name{
      {"rmse", RowMetric::squared_error},      {"mae", RowMetric::absolute_error},
      {"logloss", RowMetric::logloss},         {"error", RowMetric::error},
      {"poisson-nloglik", RowMetric::poisson}, {"mlogloss", RowMetric::class_logloss},
      {"merror", RowMetric::class_error}};
  if (risk_sets_) return risk_sets_->loss(rows_->predictions());
  if (rises(metric)) return 0;
  return rows_->sum_of(by_name.at(metric)) + (by_name.at(metric) == RowMetric::poisson ? log_factorials_ : 0);
}

void BinnedSplit::report(Payload& result, const Names& metrics, std::size_t floor) {
  if (floor > 1 && counted_ < floor) {
    result.meta[too_few_in(name_)] = true;
    return;
  }
  if (labels_.values.empty()) return;
  std::vector<double> sums;
  sums.reserve(metrics.size() + 2);
  for (const std::string& metric : metrics) sums.push_back(sum_of(metric));
  sums.insert(sums.end(), {weight_, static_cast<double>(labels_.values.size())});
  add_scores(result, name_, sums, std::ranges::any_of(metrics, rises) ? rows_->predictions() : std::span<const float>(),
             labels_);
}

}  // namespace muster::boosting
