#include "file_dataset.hpp"

#include <cmath>

#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster::datasets {
namespace {

class StoredSubset final : public Subset<StoredSplit> {
 public:
  using Subset::Subset;

  std::uint64_t lot(std::int64_t row) const override { return whole().lot(place_of(row)); }
  std::uint64_t fingerprint(std::int64_t row) const override { return whole().fingerprint(place_of(row)); }
};

}  // namespace

FileDataset::FileDataset(Options& options) : holdout_(Holdout::read(options)) {}

void FileDataset::add_splits(Options& options, const std::function<Opener(const std::string&)>& read) {
  for (const char* split : {"train", "val", "test"}) {
    if (Opener opener = read(split)) openers_[split] = std::move(opener);
    if (openers_.contains(split) && holdout_.shares.contains(split))
      options.reject(split, fmt::format("\"{}\" has files of its own and a holdout; remove one", split));
  }
  if (!holdout_.shares.empty() && !openers_.contains("train"))
    options.reject("holdout", "a holdout needs a \"train\" split");
  if (!holdout_.group.empty() && !has_groups_)
    options.reject("holdout", "\"group\" names a column, and this dataset has no table");
}

std::vector<std::string> FileDataset::splits() const {
  std::vector<std::string> names;
  for (const char* split : {"train", "val", "test"})
    if (openers_.contains(split) || holdout_.shares.contains(split)) names.emplace_back(split);
  return names;
}

const Split& FileDataset::open(const std::string& split, const DataSpec& data) {
  if (opened_.contains(split)) return *opened_.at(split);
  if (holdout_.shares.contains(split) || (split == "train" && !holdout_.shares.empty()))
    hold_out(data);
  else if (openers_.contains(split))
    opened_.emplace(split, openers_.at(split)(data));
  else
    throw InputError(fmt::format("the dataset has no split \"{}\"{}", split, suggest(split, splits())));
  return *opened_.at(split);
}

void FileDataset::hold_out(const DataSpec& data) {
  const std::shared_ptr<const StoredSplit> whole = openers_.at("train")(data);
  for (auto& [split, rows] : holdout_.divide(whole->size(), [&](std::int64_t row) { return whole->lot(row); }))
    opened_[split] = std::make_shared<StoredSubset>(whole, std::move(rows));
}

std::map<std::string, std::string> FileDataset::digests() {
  for (const auto& [name, split] : opened_) {
    if (digests_.contains(name)) continue;
    // A sum, so that the rows' order makes no difference.
    std::uint64_t sum = 0;
    for (std::int64_t row = 0; std::cmp_less(row, split->size()); ++row) sum += scattered(split->fingerprint(row));
    digests_[name] = fmt::format("{} {:016x}", split->size(), sum);
  }
  return digests_;
}

}  // namespace muster::datasets
