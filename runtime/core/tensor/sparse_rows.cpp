#include "core/tensor/sparse_rows.hpp"

#include <numeric>
#include <ranges>

#include <fmt/format.h>

#include <muster/update.hpp>

namespace muster {
namespace {

using RowList = std::vector<std::int64_t>;

Shape with_rows(Shape shape, std::size_t count) {
  shape.at(0) = static_cast<std::int64_t>(count);
  return shape;
}

/// The bytes in a row of `values`, which has these rows of a tensor of this shape.
std::size_t row_bytes(const Tensor& values, const RowList& rows, const Shape& shape) {
  if (shape.empty() || !is_floating(values.dtype()))
    throw Error(
        fmt::format("tensor \"{:.200}\" has no rows of floating values, so it cannot be sparse", values.name()));
  if (values.shape() != with_rows(shape, rows.size()))
    throw Error(fmt::format("tensor \"{:.200}\" has shape {}, but {} of the model's rows have {}", values.name(),
                            to_string(values.shape()), rows.size(), to_string(with_rows(shape, rows.size()))));
  // A row's number can be a customer's, so no message has it.
  if (std::ranges::adjacent_find(rows, std::greater_equal()) != rows.end())
    throw Error(fmt::format("the rows of tensor \"{:.200}\" must rise, each only once", values.name()));
  if (!rows.empty() && (rows.front() < 0 || rows.back() >= shape[0]))
    throw Error(fmt::format("tensor \"{:.200}\" has a row outside the model's {}", values.name(), shape[0]));
  return rows.empty() ? 0 : values.bytes().size() / rows.size();
}

Tensor pick_rows(const Tensor& tensor, const RowList& rows) {
  Tensor picked = Tensor::allocate(tensor.name(), tensor.dtype(), with_rows(tensor.shape(), rows.size()));
  const std::size_t width = rows.empty() ? 0 : picked.bytes().size() / rows.size();
  std::vector<std::byte> scratch;
  for (std::size_t at = 0; const std::int64_t row : rows)
    picked.write_bytes(std::exchange(at, at + width), tensor.bytes().read(row * width, width, scratch));
  return picked;
}

/// Nothing if they are more than half of all.
std::optional<RowList> rows_that_changed(const Tensor& tensor) {
  const auto count = static_cast<std::size_t>(tensor.shape()[0]);
  const std::size_t width = tensor.size() / count;
  const std::size_t at_once = std::max<std::size_t>(16384 / width, 1);
  RowList rows;
  std::vector<double> values;
  for (std::size_t first = 0; first < count; first += at_once) {
    values.resize(std::min(at_once, count - first) * width);
    tensor.read(first * width, values);
    for (std::size_t at = 0; at < values.size(); at += width)
      if (std::ranges::any_of(std::span(values).subspan(at, width), [](double value) { return value != 0; }))
        rows.push_back(static_cast<std::int64_t>(first + (at / width)));
    if (2 * rows.size() > count) return std::nullopt;
  }
  return rows;
}

const Tensor& table_of(const Payload& payload, const std::string& name, const char* holder) {
  if (const Tensor* table = payload.find(name)) return *table;
  throw Error(fmt::format("the result has rows of tensor \"{}\", which is not in {}", name, holder));
}

}  // namespace

void add_rows(Payload& result, const Tensor& changes, RowList rows) {
  if (changes.shape().empty() || changes.shape()[0] != std::ssize(rows))
    throw Error(fmt::format("tensor \"{}\" has shape {}, which is not that of {} rows", changes.name(),
                            to_string(changes.shape()), rows.size()));
  RowList order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::int64_t place) { return rows[place]; });
  result.kind = PayloadKind::sparse_diff;
  result.tensors.push_back(std::ranges::is_sorted(rows) ? changes : pick_rows(changes, order));
  std::ranges::sort(rows);
  result.rows[changes.name()] = std::move(rows);
}

void check_rows(const Payload& model, const Payload& result) {
  if (!result.rows.empty() && result.kind != PayloadKind::sparse_diff)
    throw Error(fmt::format("the result lists rows, so its kind must be sparse_diff, not {}", to_string(result.kind)));
  for (const auto& [name, rows] : result.rows)
    row_bytes(table_of(result, name, "it"), rows, table_of(model, name, "the model").shape());
}

Tensor spread_rows(const Tensor& values, RowList rows, const Shape& shape) {
  const std::size_t width = row_bytes(values, rows, shape);
  std::size_t size = size_of(values.dtype());
  for (const std::int64_t extent : shape)
    if (extent < 0 || __builtin_mul_overflow(size, extent, &size) || size > std::size_t{1} << 43U)
      throw Error(fmt::format("tensor \"{:.200}\" is too large", values.name()));
  // The values are loaded at the first read, so a tensor that claims to be huge can be refused before that.
  const auto read = [kept = values.bytes(), width, rows = std::move(rows)](std::size_t offset,
                                                                           std::span<std::byte> out) {
    std::ranges::fill(out, std::byte{0});
    if (width == 0) return;
    const std::size_t end = offset + out.size();
    for (auto row = std::ranges::lower_bound(rows, static_cast<std::int64_t>(offset / width));
         row != rows.end() && *row * width < end; ++row) {
      const std::size_t start = *row * width;
      const std::size_t from = std::max(start, offset);
      std::ranges::copy(
          kept.view().subspan(((row - rows.begin()) * width) + from - start, std::min(start + width, end) - from),
          out.subspan(from - offset).begin());
    }
  };
  return {values.name(), values.dtype(), shape, Bytes::lazy(size, read)};
}

Payload to_dense(const Payload& model, Payload result) {
  if (result.kind != PayloadKind::sparse_diff) return result;
  check_rows(model, result);
  for (Tensor& tensor : result.tensors)
    if (auto rows = result.rows.extract(tensor.name()))
      tensor = spread_rows(tensor, std::move(rows.mapped()), model.at(tensor.name()).shape());
  result.kind = PayloadKind::weight_diff;
  return result;
}

Payload to_sparse(Payload difference, const std::set<std::string>& tables) {
  if (difference.kind != PayloadKind::weight_diff) return difference;
  for (Tensor& tensor : difference.tensors) {
    if (!tables.contains(tensor.name()) || !is_floating(tensor.dtype()) || tensor.shape().empty() || tensor.size() == 0)
      continue;
    auto rows = rows_that_changed(tensor);
    if (!rows) continue;
    tensor = pick_rows(tensor, *rows);
    difference.rows[tensor.name()] = std::move(*rows);
    difference.kind = PayloadKind::sparse_diff;
  }
  return difference;
}

Payload to_sparse(Payload difference) {
  std::set<std::string> tables;
  for (const Tensor& tensor : difference.tensors)
    if (tensor.shape().size() > 1) tables.insert(tensor.name());
  return to_sparse(std::move(difference), tables);
}

std::set<std::string> tables_in(const Payload& result) {
  const auto names = std::views::keys(result.rows);
  return {names.begin(), names.end()};
}

void pack_rows(const Payload& model, Payload& result, PackedList& packed) {
  if (result.kind != PayloadKind::sparse_diff) return;
  result.kind = PayloadKind::weight_diff;
  for (const auto& [name, rows] : std::exchange(result.rows, {})) {
    const Shape& shape = model.at(name).shape();
    proto::Packed& entry = *packed.Add();
    entry.set_name(name);
    entry.set_choice(proto::Packed::ROWS);
    entry.mutable_shape()->Assign(shape.begin(), shape.end());
    result.tensors.push_back(Tensor::of(name + rows_suffix, rows));
  }
}

}  // namespace muster
