#include "core/learning/score_table.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <ranges>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <muster/metrics.hpp>

namespace muster {
namespace {

namespace io = google::protobuf::io;

constexpr std::uint64_t bins = (2 * max_bin) + 1;
constexpr std::uint64_t places = Tally::max_ranked_classes * bins;

[[noreturn]] void malformed() { throw Error("its tally has malformed scores"); }

/// A whole count is a varint of one more. Any other is 0, and then its eight bytes.
void write_count(io::CodedOutputStream& out, double count) {
  const bool whole = count >= 0 && count < 0x1p53 && count == std::floor(count);
  out.WriteVarint64(whole ? static_cast<std::uint64_t>(count) + 1 : 0);
  if (!whole) out.WriteLittleEndian64(std::bit_cast<std::uint64_t>(count));
}

double read_count(io::CodedInputStream& in) {
  std::uint64_t word = 0;
  if (!in.ReadVarint64(&word)) malformed();
  if (word > 0) return static_cast<double>(word - 1);
  if (!in.ReadLittleEndian64(&word)) malformed();
  const auto count = std::bit_cast<double>(word);
  if (!std::isfinite(count) || count < 0) malformed();
  return count;
}

/// The number with the most trailing zero bits from `low` to `high`, which are not negative.
std::uint32_t roundest(std::uint32_t low, std::uint32_t high) {
  while (high > 0 && (high & (high - 1)) >= low) high &= high - 1;
  return high;
}

/// Moves the edges of the groups that span several bins outward, each to a round number short of its neighbour.
void round_edges(std::vector<ScoreRow>& groups) {
  constexpr std::int32_t grid = 256;
  for (std::int32_t begin = -max_bin; ScoreRow& group : groups) {
    const std::int32_t end =
        &group == &groups.back()
            ? max_bin + 1
            : static_cast<std::int32_t>(roundest(group.last + 1 + max_bin, (&group)[1].first + max_bin)) - max_bin;
    if (group.first < group.last) {
      group.first = std::max(begin, ((group.first + max_bin) / grid * grid) - max_bin);
      group.last = std::min(end, ((group.last + max_bin) / grid * grid) + grid - max_bin) - 1;
    }
    begin = end;
  }
}

void absorb(ScoreRow& group, const ScoreRow& row) {
  group.last = std::max(group.last, row.last);
  group.negatives += row.negatives;
  group.positives += row.positives;
  group.rows += row.rows;
}

/// One class's rows, in groups of at least `floor`. Empty if it has fewer in all.
std::vector<ScoreRow> grouped(std::span<const ScoreRow> rows, double floor) {
  std::vector<ScoreRow> groups;
  for (const ScoreRow& row : rows) {
    if (groups.empty() || (groups.back().rows >= floor && row.first > groups.back().last))
      groups.push_back(row);
    else
      absorb(groups.back(), row);
  }
  if (!groups.empty() && groups.back().rows < floor) {
    if (groups.size() > 1) absorb(groups[groups.size() - 2], groups.back());
    groups.pop_back();
  }
  round_edges(groups);
  for (ScoreRow& group : groups) group.rows = group.negatives + group.positives;
  return groups;
}

std::vector<std::vector<ScoreRow>> by_label(const std::vector<ScoreRow>& rows) {
  std::vector<std::vector<ScoreRow>> classes(rows.empty() ? 0 : rows.back().label + 1);
  for (const ScoreRow& row : rows) classes[row.label].push_back(row);
  return classes;
}

/// Adds the exact figures of the tally whose tensors' names begin with `prefix`, unless it has them already.
void keep_exact(Payload& result, const std::string& prefix, const std::vector<std::vector<ScoreRow>>& classes) {
  if (result.find(prefix + exact_name) != nullptr) return;
  std::vector<double> exact;
  for (const auto& rows : classes) {
    const Ranking ranking = rank(rows);
    exact.insert(exact.end(), {ranking.ordered, ranking.precisions});
  }
  result.tensors.emplace_back(prefix + exact_name, DType::f64, Shape{std::ssize(classes), 2},
                              Tensor::of("", exact).bytes());
}

}  // namespace

std::int32_t bin_of(double probability) {
  const double odds = std::log(probability) - std::log1p(-probability);
  return std::isnan(odds) ? 0
                          : static_cast<std::int32_t>(
                                std::lround(std::clamp<double>(std::asinh(4 * odds) * 1024, -max_bin, max_bin)));
}

double foot_of(std::int32_t bin) {
  return bin <= -max_bin ? 0 : 1 / (1 + std::exp(-std::sinh((bin - 0.5) / 1024) / 4));
}

Tensor encode_scores(const std::vector<ScoreRow>& rows) {
  std::string bytes;
  {
    io::StringOutputStream stream(&bytes);
    io::CodedOutputStream out(&stream);
    for (std::uint64_t before = 0; const ScoreRow& row : rows) {
      const std::uint64_t place = (row.label * bins) + (row.first + max_bin);
      const bool weighted = row.rows != row.negatives + row.positives;
      out.WriteVarint64(place - std::exchange(before, place));
      out.WriteVarint64((2 * static_cast<std::uint64_t>(row.last - row.first)) + (weighted ? 1 : 0));
      write_count(out, row.negatives);
      write_count(out, row.positives);
      if (weighted) write_count(out, row.rows);
    }
  }
  return {scores_name, DType::u8, {std::ssize(bytes)}, Bytes::copy_of(bytes)};
}

std::vector<ScoreRow> decode_scores(const Tensor& scores) {
  const Bytes& bytes = scores.bytes();
  if (bytes.size() > 36 * places) malformed();
  io::CodedInputStream in(reinterpret_cast<const std::uint8_t*>(bytes.view().data()), static_cast<int>(bytes.size()));
  std::vector<ScoreRow> rows;
  for (std::uint64_t place = 0, gap = 0, form = 0; in.BytesUntilLimit() > 0;) {
    if (!in.ReadVarint64(&gap) || gap >= places - place || rows.size() == places) malformed();
    place += gap;
    if (!in.ReadVarint64(&form) || form / 2 >= bins - (place % bins)) malformed();
    const auto first = static_cast<std::int32_t>(place % bins) - max_bin;
    ScoreRow row{place / bins, first, first + static_cast<std::int32_t>(form / 2), read_count(in), read_count(in)};
    row.rows = form % 2 == 1 ? read_count(in) : row.negatives + row.positives;
    rows.push_back(row);
  }
  return rows;
}

std::vector<ScoreRow> decode_scores(const Payload& result) { return decode_scores(result.at(scores_name)); }

Ranking rank(std::span<const ScoreRow> rows) {
  struct Edge {
    /// It lies just below this bin.
    std::int32_t bin;
    bool is_foot;
    const ScoreRow* row;
  };
  std::vector<Edge> edges;
  edges.reserve(2 * rows.size());
  for (const ScoreRow& row : rows) edges.insert(edges.end(), {{row.last + 1, false, &row}, {row.first, true, &row}});
  std::ranges::stable_sort(edges, std::greater(), [](const Edge& edge) { return std::pair(edge.bin, edge.is_foot); });

  // The sweep goes down from the highest score. These are the negatives and the positives in each bin of the ranges
  // that it is within, and in the ranges that it has passed.
  std::array<double, 2> density{};
  std::array<double, 2> passed{};
  Ranking sums;
  double reversed = 0;
  std::size_t open = 0;
  for (std::int32_t above = 0; const auto& [bin, is_foot, row] : edges) {
    const double negatives = density[0] * (above - bin);
    const double positives = density[1] * (above - bin);
    above = bin;
    sums.ordered += negatives * (sums.positives + (positives / 2));
    sums.negatives += negatives;
    sums.positives += positives;
    if (positives > 0) sums.precisions += positives * sums.positives / (sums.positives + sums.negatives);

    const double width = (is_foot ? -1 : 1) * (row->last - row->first + 1);
    density = {density[0] + (row->negatives / width), density[1] + (row->positives / width)};
    if (is_foot) {
      passed = {passed[0] + row->negatives, passed[1] + row->positives};
      if (--open == 0) density = {};
      continue;
    }
    ++open;
    const double ties = row->first == row->last ? row->negatives * row->positives : 0;
    sums.least += (row->negatives * passed[1]) + (ties / 2);
    reversed += (row->positives * passed[0]) + (ties / 2);
  }
  sums.negatives = passed[0];
  sums.positives = passed[1];
  sums.most = (passed[0] * passed[1]) - reversed;
  return sums;
}

Correction correction_of(std::span<const ScoreRow> merged, double exact_ordered, double exact_precisions) {
  const Ranking sums = rank(merged);
  const double ordered = std::min(exact_ordered, sums.negatives * sums.positives);
  return {ordered - sums.ordered, ordered - sums.least, ordered - sums.most,
          std::min(exact_precisions, sums.positives) - sums.precisions};
}

Metrics areas_of(std::span<const ScoreRow> rows, const Correction& correction) {
  const Ranking ranking = rank(rows);
  const auto& [ordered, least, most, precisions] = correction;
  const double pairs = ranking.negatives * ranking.positives;
  Metrics areas{{"auc", ratio(ranking.ordered + ordered, pairs)},
                {"auprc", std::min(ratio(ranking.precisions + precisions, ranking.positives), 1.0)}};
  if (std::ranges::any_of(rows, [](const ScoreRow& range) { return range.first < range.last; })) {
    const double doubt = std::max(ranking.ordered + ordered - (ranking.least + least),
                                  ranking.most + most - (ranking.ordered + ordered));
    areas["auc_bound"] = ratio(doubt > 1e-12 * pairs ? doubt : 0, pairs);
  }
  return areas;
}

void merge_small_bins(Payload& result, std::size_t floor) {
  for (std::size_t place = 0; floor > 1 && place < result.tensors.size(); ++place) {
    const std::string name = result.tensors[place].name();
    if (!name.ends_with(scores_name)) continue;
    const auto classes = by_label(decode_scores(result.tensors[place]));
    if (classes.empty()) continue;
    const std::string prefix = name.substr(0, name.size() - std::strlen(scores_name));
    std::vector<ScoreRow> merged;
    // With two classes, each histogram mirrors the other. Were their edges to differ, the difference would show less
    // than a bin.
    const bool mirrored = classes.size() == 2 && result.find(prefix + findings_name) == nullptr;
    if (mirrored)
      for (const ScoreRow& group : grouped(classes[1], static_cast<double>(floor)) | std::views::reverse)
        merged.push_back({0, -group.last, -group.first, group.positives, group.negatives, group.rows});
    for (const auto& rows : std::span(classes).subspan(mirrored ? 1 : 0))
      std::ranges::copy(grouped(rows, static_cast<double>(floor)), std::back_inserter(merged));
    result.tensors[place] = encode_scores(merged).renamed(name);
    if (!merged.empty()) keep_exact(result, prefix, classes);
  }
}

void coarsen_scores(Payload& result) {
  constexpr std::int32_t width = 64;
  if (result.find(scores_name) == nullptr) return;
  const std::vector<ScoreRow> fine = decode_scores(result);
  std::vector<ScoreRow> merged;
  for (ScoreRow row : fine) {
    row.first = ((row.first + max_bin) / width * width) - max_bin;
    row.last = std::min(((row.last + max_bin) / width * width) + width - 1 - max_bin, max_bin);
    if (!merged.empty() && merged.back().label == row.label && merged.back().first == row.first)
      absorb(merged.back(), row);
    else
      merged.push_back(row);
  }
  *std::ranges::find(result.tensors, scores_name, &Tensor::name) = encode_scores(merged);
  if (!fine.empty()) keep_exact(result, "", by_label(fine));
}

}  // namespace muster
