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
  std::optional<std::uint64_t> identity(std::int64_t row) const override { return whole().identity(place_of(row)); }
  std::string where(std::int64_t row) const override { return whole().where(place_of(row)); }
};

/// A model that is scored on patients whom it has trained on looks better than it is.
void refuse_shared_ids(const std::string& name, const StoredSplit& split, const std::string& other_name,
                       const StoredSplit& other) {
  if (split.size() == 0 || other.size() == 0 || !split.identity(0)) return;
  std::vector<std::pair<std::uint64_t, std::int64_t>> ids;
  ids.reserve(split.size());
  for (std::int64_t row = 0; std::cmp_less(row, split.size()); ++row) ids.emplace_back(*split.identity(row), row);
  std::ranges::sort(ids);
  std::size_t count = 0;
  std::pair<std::int64_t, std::int64_t> first;
  for (std::int64_t row = 0; std::cmp_less(row, other.size()); ++row) {
    const std::uint64_t id = *other.identity(row);
    const auto found = std::ranges::lower_bound(ids, std::pair(id, std::int64_t{0}));
    if (found != ids.end() && found->first == id && count++ == 0) first = {found->second, row};
  }
  if (count > 0)
    throw DataError(
        split.where(first.first),
        fmt::format(
            "an id is in both of the splits \"{}\" and \"{}\", so the scores would be too good; keep each patient in "
            "one, as a \"holdout\" does",
            other_name, name),
        fmt::format("\"{:.100}\" is also at {}; such an id is in {} of \"{}\"", split.id(first.first),
                    other.where(first.second), plural(count, "row"), other_name));
}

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
  Splits& opened = data.use == DataSpec::Use::columns ? for_columns_[data.columns] : opened_;
  if (opened.contains(split)) return *opened.at(split);
  Splits fresh;
  if (holdout_.shares.contains(split) || (split == "train" && !holdout_.shares.empty())) {
    const std::shared_ptr<const StoredSplit> whole = openers_.at("train")(data);
    for (auto& [part, rows] : holdout_.divide(whole->size(), [&](std::int64_t row) { return whole->lot(row); }))
      fresh[part] = std::make_shared<StoredSubset>(whole, std::move(rows));
  } else if (openers_.contains(split)) {
    fresh.emplace(split, openers_.at(split)(data));
  } else {
    throw InputError(fmt::format("the dataset has no split \"{}\"{}", split, suggest(split, splits())));
  }
  Splits all = opened;
  for (const auto& [name, rows] : fresh) {
    for (const auto& [other_name, other] : all) refuse_shared_ids(name, *rows, other_name, *other);
    all.emplace(name, rows);
  }
  opened = std::move(all);
  return *opened.at(split);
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
