#include "file_dataset.hpp"

#include <cmath>

#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster::datasets {
namespace {

class Subset final : public StoredSplit {
 public:
  Subset(std::shared_ptr<const StoredSplit> whole, Rows rows) : whole_(std::move(whole)), rows_(std::move(rows)) {}

  std::size_t size() const override { return rows_.size(); }
  Batch read(RowSpan rows) const override { return whole_->read(pick(rows_, rows)); }
  std::vector<std::int64_t> classes() const override {
    const auto all = whole_->classes();
    return all.empty() ? all : pick(all, rows_);
  }
  std::vector<std::string> class_names() const override { return whole_->class_names(); }
  std::vector<std::string> columns() const override { return whole_->columns(); }
  std::string id(std::int64_t row) const override { return whole_->id(rows_.at(row)); }
  std::uint64_t lot(std::int64_t row) const override { return whole_->lot(rows_.at(row)); }
  std::uint64_t fingerprint(std::int64_t row) const override { return whole_->fingerprint(rows_.at(row)); }
  bool decodes() const override { return whole_->decodes(); }
  Files write(RowSpan rows, const fs::path& stem) const override { return whole_->write(pick(rows_, rows), stem); }

 private:
  static Rows pick(const Rows& values, RowSpan rows) {
    Rows picked;
    for (const std::int64_t row : rows) picked.push_back(values.at(row));
    return picked;
  }

  std::shared_ptr<const StoredSplit> whole_;
  Rows rows_;
};

}  // namespace

FileDataset::FileDataset(Options& options) {
  Options* holdout = options.optional_section("holdout", "takes other splits out of train");
  if (holdout == nullptr) return;
  double total = 0;
  for (const char* split : {"val", "test"})
    if (const auto share = holdout->optional<double>(split, "the share of the samples for this split", {0, 1, true}))
      total += shares_[split] = *share;
  if (total >= 1) options.reject("holdout", "the holdout leaves no sample to train on");
  group_ = holdout->optional<std::string>("group", "a column, such as a patient's id, whose rows stay together")
               .value_or("");
}

void FileDataset::add_splits(Options& options, const std::function<Opener(const std::string&)>& read) {
  for (const char* split : {"train", "val", "test"}) {
    if (Opener opener = read(split)) openers_[split] = std::move(opener);
    if (openers_.contains(split) && shares_.contains(split))
      options.reject(split, fmt::format("\"{}\" has files of its own and a holdout; remove one", split));
  }
  if (!shares_.empty() && !openers_.contains("train")) options.reject("holdout", "a holdout needs a \"train\" split");
  if (!group_.empty() && !has_groups_)
    options.reject("holdout", "\"group\" names a column, and this dataset has no table");
}

std::vector<std::string> FileDataset::splits() const {
  std::vector<std::string> names;
  for (const char* split : {"train", "val", "test"})
    if (openers_.contains(split) || shares_.contains(split)) names.emplace_back(split);
  return names;
}

const Split& FileDataset::open(const std::string& split, const DataSpec& data) {
  if (opened_.contains(split)) return *opened_.at(split);
  if (shares_.contains(split) || (split == "train" && !shares_.empty()))
    hold_out(data);
  else if (openers_.contains(split))
    opened_.emplace(split, openers_.at(split)(data));
  else
    throw InputError(fmt::format("the dataset has no split \"{}\"{}", split, suggest(split, splits())));
  return *opened_.at(split);
}

void FileDataset::hold_out(const DataSpec& data) {
  const std::shared_ptr<const StoredSplit> whole = openers_.at("train")(data);
  std::map<std::string, Rows> parts{{"train", {}}};
  for (const auto& [split, share] : shares_) parts.try_emplace(split);
  for (std::int64_t row = 0; std::cmp_less(row, whole->size()); ++row) {
    // Each split has a fixed range of lots, so no row moves another.
    double place = static_cast<double>(whole->lot(row)) * 0x1p-64;
    auto taker = shares_.begin();
    for (; taker != shares_.end() && place >= taker->second; ++taker) place -= taker->second;
    parts[taker != shares_.end() ? taker->first : "train"].push_back(row);
  }
  if (parts["train"].empty()) throw DataError("holdout", "the dataset has too few samples or groups to hold some out");
  for (auto& [split, rows] : parts) opened_[split] = std::make_shared<Subset>(whole, std::move(rows));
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
