#include "edge_search.hpp"

#include <bit>
#include <cmath>

#include <fmt/format.h>

namespace muster::boosting {
namespace {

constexpr std::size_t max_slots = std::size_t{1} << 24U;
/// A request has more only if halving each range takes more.
constexpr std::size_t usual_probes = std::size_t{1} << 20U;
constexpr float above_all = std::numeric_limits<float>::max();

/// Whole numbers in the order of the finite floats, and back.
std::int64_t key_of(float value) {
  return value < 0 ? -std::int64_t{std::bit_cast<std::int32_t>(-value)} : std::bit_cast<std::int32_t>(value);
}
float value_of(std::int64_t key) {
  return (key < 0 ? -1.0F : 1.0F) * std::bit_cast<float>(static_cast<std::int32_t>(std::abs(key)));
}

/// The keys from `low` up to `end`, which hold the pooled values of the ranks from `below` up to `below_end`.
struct KeyRange {
  std::int64_t low;
  std::int64_t end;
  std::uint64_t below;
  std::uint64_t below_end;

  std::int64_t parts(std::size_t ways) const { return std::min(static_cast<std::int64_t>(ways), end - low); }
  std::int64_t cut(std::int64_t part, std::size_t ways) const { return low + ((end - low) * part / parts(ways)); }
};

/// Cuts the ranges that hold a feature's values until each is one value. Once more of them hold any than there are
/// bins, it follows only those that hold a quantile.
class Search {
 public:
  Search(std::uint64_t total, std::size_t max_bin) : total_(total), max_bin_(max_bin) {
    if (total > 0) ranges_.push_back({key_of(-above_all), key_of(above_all) + 1, 0, total});
  }

  std::size_t open() const {
    return std::ranges::count_if(ranges_, [](const KeyRange& range) { return range.end - range.low > 1; });
  }
  /// The fewest slots that the feature can end with.
  std::size_t slots() const { return (has_many_ ? max_bin_ : ranges_.size()) + 2; }

  std::vector<float> probes(std::size_t ways) const {
    std::vector<float> all;
    for (const KeyRange& range : ranges_)
      for (std::int64_t part = 1; part < range.parts(ways); ++part) all.push_back(value_of(range.cut(part, ways)));
    return all;
  }

  /// `below` answers those probes.
  void narrow(std::size_t ways, std::span<const std::uint64_t> below) {
    auto next = below.begin();
    for (const KeyRange& range : std::exchange(ranges_, {})) {
      std::uint64_t before = range.below;
      for (std::int64_t part = 1; part <= range.parts(ways); ++part) {
        const std::uint64_t after = part < range.parts(ways) ? *next++ : range.below_end;
        if (after < before) throw RoundFailed("the sites' counts of their values contradict each other");
        if (after > before) ranges_.push_back({range.cut(part - 1, ways), range.cut(part, ways), before, after});
        before = after;
      }
    }
    has_many_ = has_many_ || ranges_.size() > max_bin_;
    if (has_many_) std::erase_if(ranges_, [this](const KeyRange& range) { return !holds_quantile(range); });
  }

  /// Each value but the least ends the bin before it.
  std::vector<float> edges() const {
    std::vector<float> all;
    for (std::size_t place = 1; place < ranges_.size(); ++place) all.push_back(value_of(ranges_[place].low));
    all.push_back(above_all);
    return all;
  }

 private:
  /// Quantile q is the value that has total * q / max_bin others before it, rounded down.
  bool holds_quantile(const KeyRange& range) const {
    const std::uint64_t first = ((range.below * max_bin_) + total_ - 1) / total_;
    return first < max_bin_ && total_ * first / max_bin_ < range.below_end;
  }

  std::uint64_t total_;
  std::size_t max_bin_;
  bool has_many_ = false;
  std::vector<KeyRange> ranges_;
};

}  // namespace

Edges find_edges(std::size_t features, std::size_t max_bin, const CountBelow& ask) {
  std::vector<Search> searches;
  for (const std::uint64_t total : ask(Edges(features, {INFINITY}), features)) {
    if (total >> 44U != 0) throw RoundFailed("the sites have sent what cannot be a count of values");
    searches.emplace_back(total, max_bin);
  }
  for (;;) {
    std::size_t open = 0;
    std::size_t slots = 0;
    for (const Search& search : searches) {
      open += search.open();
      slots += search.slots();
    }
    if (slots > max_slots)
      throw Error(fmt::format("the features would have at least {} bins in all, and the limit is {}; lower max_bin",
                              slots, max_slots));
    if (open == 0) break;
    const std::size_t ways = std::clamp<std::size_t>((usual_probes / open) + 1, 2, most_ways);
    Edges probes;
    std::size_t count = 0;
    for (const Search& search : searches) count += probes.emplace_back(search.probes(ways)).size();
    const std::vector<std::uint64_t> below = ask(probes, count);
    for (std::size_t feature = 0, first = 0; feature < features; first += probes[feature++].size())
      searches[feature].narrow(ways, std::span(below).subspan(first, probes[feature].size()));
  }
  Edges edges;
  for (const Search& search : searches) edges.push_back(search.edges());
  return edges;
}

}  // namespace muster::boosting
