#include "standing.hpp"

#include <cmath>
#include <numeric>
#include <ranges>

namespace muster::controllers {
namespace {

constexpr const char* pooled_key = "reference";
constexpr std::string_view score_prefix = "score ";
constexpr const char* rows_prefix = "rows ";

bool same_score(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

}  // namespace

Standing::Standing(const Criterion& criterion, const Metrics& pooled, const std::vector<Result>& results)
    : pooled_(criterion.score(pooled)) {
  for (const Result& result : results)
    if (result.payload.samples > 0)
      sites_[result.site] = {criterion.score(result.payload.metrics), result.payload.weight_in_mean()};
}

Standing::Standing(const Metrics& saved) {
  for (const auto& [key, value] : saved) {
    if (key == pooled_key) pooled_ = value;
    if (!key.starts_with(score_prefix)) continue;
    const std::string site = key.substr(score_prefix.size());
    sites_[site] = {value, saved.at(rows_prefix + site)};
  }
}

void Standing::save(Metrics& into) const {
  into[pooled_key] = pooled_;
  for (const auto& [site, own] : sites_) {
    into[std::string(score_prefix) + site] = own.score;
    into[rows_prefix + site] = own.rows;
  }
}

bool Standing::defined() const { return !std::isnan(pooled_); }

std::optional<double> Standing::gain_over(const Standing& other, const Aggregator* rule) const {
  std::vector<double> gains;
  double sum = 0;
  double rows = 0;
  for (const auto& [site, own] : sites_) {
    const auto before = other.sites_.find(site);
    if (before == other.sites_.end() || std::isnan(own.score - before->second.score)) continue;
    sum += gains.emplace_back(own.score - before->second.score) * own.rows;
    rows += own.rows;
  }
  if (const std::size_t hostile = rule != nullptr ? rule->bears(gains.size()) : 0;
      hostile > 0 && gains.size() > 2 * hostile) {
    std::ranges::sort(gains);
    const auto middle = std::span(gains).subspan(hostile, gains.size() - (2 * hostile));
    return std::accumulate(middle.begin(), middle.end(), 0.0) / static_cast<double>(middle.size());
  }
  // A hostile site can make the pooled score undefined, and must not keep the first model from counting.
  if (rule != nullptr && other.sites_.empty() && !other.defined() && rule->bears(sites_.size()) > 0 &&
      std::ranges::any_of(sites_, [](const auto& site) { return !std::isnan(site.second.score); }))
    return HUGE_VAL;
  if (!defined()) return pooled_;
  if (!other.defined()) return HUGE_VAL;
  // A mean leaves out a site whose score is undefined, as if that site had not been asked.
  const auto alike = [](const auto& a, const auto& b) {
    return a.first == b.first && std::isnan(a.second.score) == std::isnan(b.second.score);
  };
  if (other.sites_.empty() || std::ranges::equal(sites_, other.sites_, alike)) return pooled_ - other.pooled_;
  return rows > 0 ? std::optional(sum / rows) : std::nullopt;
}

bool Standing::same_as(const Standing& other) const {
  // Release 1 kept no site's own score.
  if (sites_.empty() || other.sites_.empty()) return same_score(pooled_, other.pooled_);
  return std::ranges::equal(sites_, other.sites_, [](const auto& a, const auto& b) {
    return a.first == b.first && same_score(a.second.score, b.second.score) && a.second.rows == b.second.rows;
  });
}

}  // namespace muster::controllers
