#pragma once

// The parts of a dataset's `holdout`. A format needs them only to draw its own lots, since any other gets it for free.

#include <functional>
#include <map>
#include <memory>
#include <string>

#include <muster/options.hpp>
#include <muster/samples.hpp>

namespace muster {

struct Holdout {
  /// By split. Empty if the dataset has no holdout.
  std::map<std::string, double> shares;
  /// The column whose rows stay together. Empty for none.
  std::string group;

  static Holdout read(Options& dataset);
  /// The rows of `train` and of each split in `shares`. A row's place depends on its `lot` alone, which is a hash, so
  /// that no new row moves another. Throws DataError if nothing is left to train on.
  std::map<std::string, Rows> divide(std::size_t size, const std::function<std::uint64_t(std::int64_t row)>& lot) const;
};

/// Some rows of a split. `Base` is Split, or a class that adds to it.
template <class Base>
class Subset : public Base {
 public:
  Subset(std::shared_ptr<const Base> whole, Rows rows) : whole_(std::move(whole)), rows_(std::move(rows)) {}

  std::size_t size() const final { return rows_.size(); }
  Batch read(std::span<const std::int64_t> rows) const final { return whole_->read(pick(rows_, rows)); }
  std::vector<std::int64_t> classes() const final {
    const auto all = whole_->classes();
    return all.empty() ? all : pick(all, rows_);
  }
  std::vector<std::string> class_names() const final { return whole_->class_names(); }
  std::vector<std::string> columns() const final { return whole_->columns(); }
  std::string id(std::int64_t row) const final { return whole_->id(place_of(row)); }
  std::string record(std::int64_t row) const final { return whole_->record(place_of(row)); }
  bool decodes() const final { return whole_->decodes(); }
  Split::Files write(std::span<const std::int64_t> rows, const std::filesystem::path& stem) const final {
    return whole_->write(pick(rows_, rows), stem);
  }
  std::string group(std::int64_t row, const std::string& column) const final {
    return whole_->group(place_of(row), column);
  }
  TableColumn column(const std::string& name) const final {
    TableColumn all = whole_->column(name);
    all.values = pick(all.values, rows_);
    return all;
  }
  const TableSummary* summary() const final { return whole_->summary(); }

 protected:
  const Base& whole() const { return *whole_; }
  std::int64_t place_of(std::int64_t row) const { return rows_.at(row); }

 private:
  template <class T>
  static std::vector<T> pick(const std::vector<T>& values, std::span<const std::int64_t> rows) {
    std::vector<T> picked;
    picked.reserve(rows.size());
    for (const std::int64_t row : rows) picked.push_back(values.at(row));
    return picked;
  }

  std::shared_ptr<const Base> whole_;
  Rows rows_;
};

}  // namespace muster
