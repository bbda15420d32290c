#include <muster/holdout.hpp>

namespace muster {

Holdout Holdout::read(Options& dataset) {
  Holdout holdout;
  Options* entry = dataset.optional_section("holdout", "takes other splits out of train");
  if (entry == nullptr) return holdout;
  double total = 0;
  for (const char* split : {"val", "test"})
    if (const auto share = entry->optional<double>(split, "the share of the samples for this split", {0, 1, true}))
      total += holdout.shares[split] = *share;
  if (total >= 1) dataset.reject("holdout", "the holdout leaves no sample to train on");
  holdout.group =
      entry->optional<std::string>("group", "a column, such as a patient's id, whose rows stay together").value_or("");
  return holdout;
}

std::map<std::string, Rows> Holdout::divide(std::size_t size,
                                            const std::function<std::uint64_t(std::int64_t)>& lot) const {
  std::map<std::string, Rows> parts{{"train", {}}};
  for (const auto& [split, share] : shares) parts.try_emplace(split);
  for (std::int64_t row = 0; std::cmp_less(row, size); ++row) {
    // Each split has a fixed range of lots.
    double place = static_cast<double>(lot(row)) * 0x1p-64;
    auto taker = shares.begin();
    for (; taker != shares.end() && place >= taker->second; ++taker) place -= taker->second;
    parts[taker != shares.end() ? taker->first : "train"].push_back(row);
  }
  if (parts["train"].empty()) throw DataError("holdout", "the dataset has too few samples or groups to hold some out");
  return parts;
}

}  // namespace muster
