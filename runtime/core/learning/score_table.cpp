#include "core/learning/score_table.hpp"

#include <bit>
#include <cmath>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <muster/metrics.hpp>

namespace muster {
namespace {

namespace io = google::protobuf::io;

constexpr const char* scores_name = "tally/scores";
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

}  // namespace

Tensor encode_scores(const std::vector<ScoreRow>& rows) {
  std::string bytes;
  {
    io::StringOutputStream stream(&bytes);
    io::CodedOutputStream out(&stream);
    for (std::uint64_t next = 0; const ScoreRow& row : rows) {
      const std::uint64_t place = (row.label * bins) + (row.bin + max_bin);
      out.WriteVarint64(place - std::exchange(next, place + 1));
      write_count(out, row.negatives);
      write_count(out, row.positives);
    }
  }
  return {scores_name, DType::u8, {std::ssize(bytes)}, Bytes::copy_of(bytes)};
}

std::vector<ScoreRow> decode_scores(const Payload& result) {
  const Bytes& bytes = result.at(scores_name).bytes();
  if (bytes.size() > 24 * places) malformed();
  io::CodedInputStream in(reinterpret_cast<const std::uint8_t*>(bytes.view().data()), static_cast<int>(bytes.size()));
  std::vector<ScoreRow> rows;
  for (std::uint64_t place = 0, gap = 0; in.BytesUntilLimit() > 0; ++place) {
    if (!in.ReadVarint64(&gap) || gap >= places - place) malformed();
    place += gap;
    rows.push_back({place / bins, static_cast<std::int32_t>(place % bins) - max_bin, read_count(in), read_count(in)});
  }
  return rows;
}

void coarsen_scores(Payload& result) {
  constexpr std::int32_t width = 64;
  const auto tensor = std::ranges::find(result.tensors, scores_name, &Tensor::name);
  if (tensor == result.tensors.end()) return;
  std::vector<ScoreRow> merged;
  for (const ScoreRow& row : decode_scores(result)) {
    const std::int32_t bin = ((row.bin + max_bin) / width * width) - max_bin;
    if (merged.empty() || merged.back().label != row.label || merged.back().bin != bin)
      merged.push_back({row.label, bin});
    merged.back().negatives += row.negatives;
    merged.back().positives += row.positives;
  }
  *tensor = encode_scores(merged);
}

}  // namespace muster
