#include <cmath>
#include <numeric>
#include <unordered_map>

#include <muster/record_privacy.hpp>

namespace muster {

Records::Records(Context& context, const std::string& dataset, const Split& split) : rows_(split.size()) {
  const Metadata entry = context.dataset_entry(dataset);
  const std::string group = entry.contains("holdout.group") ? to_string(entry.at("holdout.group")) : "";
  std::iota(rows_.begin(), rows_.end(), 0);
  Rows record_of = rows_;
  if (!group.empty() || entry.contains("id")) {
    std::unordered_map<std::string, std::int64_t> first_rows;
    for (const std::int64_t row : rows_)
      record_of[row] =
          first_rows.try_emplace(group.empty() ? split.record(row) : split.group(row, group), row).first->second;
    std::ranges::stable_sort(rows_, {}, [&](std::int64_t row) { return record_of[row]; });
  }
  for (std::size_t place = 0; place < rows_.size(); ++place)
    if (record_of[rows_[place]] == rows_[place]) starts_.push_back(place);
  starts_.push_back(rows_.size());
}

std::vector<double> Records::shares() const {
  std::vector<double> shares(rows_.size());
  for (std::size_t record = 0; record < size(); ++record)
    for (const std::int64_t row : rows_of(record)) shares[row] = 1 / static_cast<double>(rows_of(record).size());
  return shares;
}

std::vector<std::size_t> Records::draw(double rate, const Context& context) const {
  // The gaps between the records that are taken are geometric, so a small batch of a large split costs little.
  std::vector<std::size_t> drawn;
  std::vector<std::uint64_t> lots(256);
  const double log_passed = std::log1p(-rate);
  for (double next = 0;;) {
    context.secure_random(std::as_writable_bytes(std::span(lots)));
    for (const std::uint64_t lot : lots) {
      next += std::floor(std::log((static_cast<double>(lot) + 0.5) * 0x1p-64) / log_passed);
      if (next >= static_cast<double>(size())) return drawn;
      drawn.push_back(static_cast<std::size_t>(next++));
    }
  }
}

}  // namespace muster
