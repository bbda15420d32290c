#include "core/learning/held_out_dataset.hpp"

#include <fmt/format.h>

#include <muster/holdout.hpp>

#include "core/base/digest.hpp"

namespace muster {
namespace {

class HeldOutDataset final : public Dataset {
 public:
  HeldOutDataset(std::shared_ptr<Dataset> whole, Holdout holdout)
      : whole_(std::move(whole)), holdout_(std::move(holdout)) {}

  void on_event(Event event, Context& context) override { whole_->on_event(event, context); }
  std::vector<std::string> datasets() const override { return whole_->datasets(); }
  std::optional<WrittenForm> written_form() const override { return whole_->written_form(); }

  std::vector<std::string> splits() const override {
    std::vector<std::string> names = whole_->splits();
    for (const auto& [split, share] : holdout_.shares) names.push_back(split);
    return names;
  }

  const Split& open(const std::string& split, const DataSpec& data) override {
    if (split != "train" && !holdout_.shares.contains(split)) return whole_->open(split, data);
    if (parts_.empty()) divide(whole_->open("train", data));
    return *parts_.at(split);
  }

  std::map<std::string, std::string> digests() override {
    std::map<std::string, std::string> all = whole_->digests();
    const std::string of_train = all.contains("train") ? all.at("train") : "";
    for (const auto& [split, sum] : sums_)
      all[split] = fmt::format("{} {} {}", of_train, parts_.at(split)->size(), sum);
    return all;
  }

 private:
  void divide(const Split& train) {
    std::vector<std::uint64_t> lots;
    // A row's id is by default its place, which a new row at the top would change.
    for (std::int64_t row = 0; std::cmp_less(row, train.size()); ++row)
      lots.push_back(holdout_.group.empty() ? seed_of({train.read({&row, 1}).inputs.bytes().text()})
                                            : seed_of({train.group(row, holdout_.group)}));
    for (auto& [split, rows] : holdout_.divide(lots.size(), [&](std::int64_t row) { return lots[row]; })) {
      for (const std::int64_t row : rows) sums_[split] += lots[row];
      parts_[split] = std::make_unique<Subset<Split>>(std::shared_ptr<const Split>(whole_, &train), std::move(rows));
    }
  }

  std::shared_ptr<Dataset> whole_;
  Holdout holdout_;
  std::map<std::string, std::unique_ptr<Split>> parts_;
  /// Of each part's lots.
  std::map<std::string, std::uint64_t> sums_;
};

}  // namespace

std::shared_ptr<Dataset> with_holdout(std::shared_ptr<Dataset> dataset, Options& entry) {
  Holdout holdout = Holdout::read(entry);
  const std::vector<std::string> own = dataset->splits();
  if (std::ranges::count(own, "train") == 0) entry.reject("holdout", "a holdout needs a \"train\" split");
  for (const std::string& split : own)
    if (holdout.shares.contains(split))
      entry.reject("holdout", fmt::format("\"{}\" has rows of its own and a holdout; remove one", split));
  return std::make_shared<HeldOutDataset>(std::move(dataset), std::move(holdout));
}

}  // namespace muster
