#pragma once

#include <map>
#include <vector>

#include <muster/error.hpp>

namespace muster::datasets {

/// The faults of one table. A job stops at the first, and a site's check gathers all, so that one look mends a file.
class Problems {
 public:
  explicit Problems(bool gathers) : gathers_(gathers) {}

  /// Throws, unless it gathers and has room for more.
  void add(const DataError& fault);
  void add(const std::string& where, const std::string& cause, const std::string& more = {}) {
    add({where, cause, more});
  }
  /// Throws one DataError with a line for each fault, if there are any.
  void finish() const;

 private:
  struct OfOneCause {
    /// Each with how often it has come again.
    std::vector<std::pair<DataError, std::size_t>> shown;
    std::size_t unshown = 0;
  };

  bool gathers_;
  std::size_t count_ = 0;
  std::map<std::string, std::size_t> places_;
  /// In the order in which they were first met.
  std::vector<OfOneCause> causes_;
};

}  // namespace muster::datasets
