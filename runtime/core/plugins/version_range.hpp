#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace muster {

/// The versions of a plugin that a job takes, as in ">=1.2, <2". A version by itself stands for all that begin with its
/// numbers, so "1.2" takes 1.2.7 and not 1.20. "any" also takes a plugin that has no version.
class VersionRange {
 public:
  /// Throws InputError, whose message goes on from the name of the option.
  explicit VersionRange(std::string text);

  /// Only its numbers count, and not a suffix such as "-rc1".
  bool takes(const std::string& version) const;
  const std::string& text() const { return text_; }

 private:
  struct Bound {
    std::string relation;
    std::vector<std::uint64_t> numbers;
  };

  std::string text_;
  std::vector<Bound> bounds_;
};

}  // namespace muster
