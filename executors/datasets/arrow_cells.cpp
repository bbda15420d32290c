#include <deque>
#include <numeric>

#include <arrow/array.h>
#include <arrow/array/concatenate.h>
#include <arrow/csv/reader.h>
#include <arrow/io/file.h>
#include <arrow/scalar.h>
#include <arrow/table.h>
#include <arrow/util/utf8.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/writer.h>

#include <muster/error.hpp>
#include <muster/files.hpp>

#include "cells.hpp"

namespace muster::datasets {
namespace {

namespace fs = std::filesystem;

void check(const arrow::Status& status) {
  if (!status.ok()) throw Error(status.message());
}

template <class T>
T checked(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

class CsvCells final : public Cells {
 public:
  explicit CsvCells(CellSource source) : source_(std::move(source)) {
    read();
    for (const std::string& name : names())
      if (!arrow::util::ValidateUTF8(name))
        throw not_utf8(fmt::format("{}:{}", source_.file.string(), source_.header_line));
    std::vector<bool> filled(table_->num_rows());
    for (int index = 0; index < table_->num_columns(); ++index) {
      const auto& cells = strings(index);
      const bool valid = arrow::util::ValidateUTF8(cells.raw_data(), cells.total_values_length());
      for (std::int64_t record = 0; record < cells.length(); ++record) {
        if (!valid && !arrow::util::ValidateUTF8(cells.GetView(record))) throw not_utf8(place(record));
        if (!filled[record]) filled[record] = cells.GetView(record).find_first_not_of(" \t") != std::string_view::npos;
      }
    }
    for (std::int64_t record = 0; record < table_->num_rows(); ++record)
      if (filled[record]) records_.push_back(record);
    check_shape();
  }

  std::vector<std::string> names() const override { return table_->ColumnNames(); }
  std::int64_t size() const override { return std::ssize(records_); }
  std::int64_t place_of(std::int64_t row) const override {
    return records_.at(row) + (std::ranges::upper_bound(skipped_, records_.at(row)) - skipped_.begin());
  }
  std::string where(std::int64_t row) const override { return place(records_.at(row)); }

  std::vector<Cell> column(int index) override {
    const auto& all = strings(index);
    std::vector<Cell> cells;
    cells.reserve(records_.size());
    for (const std::int64_t record : records_) cells.emplace_back(all.GetView(record));
    return cells;
  }

  void write(std::span<const std::int64_t> rows, const fs::path& file) const override {
    std::string text = source_.preamble;
    const auto add_line = [&](const auto& cell_at) {
      for (int index = 0; index < table_->num_columns(); ++index) {
        const std::string_view cell = cell_at(index);
        const bool quoted =
            cell.find_first_of(std::string{'"', '\r', '\n', source_.delimiter}) != std::string_view::npos;
        text.append(quoted ? 1 : 0, '"');
        for (const char letter : cell) text.append(letter == '"' ? 2 : 1, letter);
        text.append(quoted ? 1 : 0, '"') += index + 1 == table_->num_columns() ? '\n' : source_.delimiter;
      }
    };
    add_line([&](int index) { return std::string_view(table_->schema()->field(index)->name()); });
    for (const std::int64_t row : rows) add_line([&](int index) { return strings(index).GetView(records_.at(row)); });
    save_file(file, Bytes::copy_of(text));
  }

 private:
  static DataError not_utf8(const std::string& where) {
    return {where, "a table is not UTF-8 text; save it as \"CSV UTF-8\""};
  }

  const arrow::LargeBinaryArray& strings(int index) const { return *columns_[index]; }

  void read() {
    arrow::csv::ParseOptions parsing{
        .delimiter = source_.delimiter, .newlines_in_values = true, .ignore_empty_lines = false};
    parsing.invalid_row_handler = [this](const arrow::csv::InvalidRow& row) {
      // Its number counts from 1 and includes the header.
      const std::int64_t record = row.number - 2 - std::ssize(skipped_);
      if (!misfit_ && row.text.find_first_not_of(std::string{' ', '\t', '\r', '\n', '\x1a', source_.delimiter}) !=
                          std::string_view::npos)
        misfit_ = {record, std::ssize(skipped_), row.actual_columns};
      skipped_.push_back(record);
      return arrow::csv::InvalidRowResult::Skip;
    };
    auto converting = arrow::csv::ConvertOptions::Defaults();
    converting.default_column_type = arrow::large_binary();
    const auto file = checked(arrow::io::ReadableFile::Open(source_.file));
    const auto start = std::ssize(source_.preamble);
    const auto reader = checked(arrow::csv::TableReader::Make(
        arrow::io::default_io_context(),
        checked(arrow::io::RandomAccessFile::GetStream(file, start, checked(file->GetSize()) - start)),
        {.use_threads = false, .block_size = 1 << 22}, parsing, converting));
    table_ = checked(checked(reader->Read())->CombineChunks());
    for (const auto& chunks : table_->columns())
      columns_.push_back(std::static_pointer_cast<arrow::LargeBinaryArray>(
          chunks->num_chunks() > 0 ? chunks->chunk(0) : checked(arrow::MakeEmptyArray(chunks->type()))));
  }

  void check_shape() const {
    if (misfit_)
      throw DataError(place(misfit_->record, misfit_->skipped),
                      fmt::format("a row has {} cells, but the header has {}{}", misfit_->cells, table_->num_columns(),
                                  source_.delimiter == ',' && misfit_->cells > table_->num_columns()
                                      ? "; a cell that holds a comma needs quotes"
                                      : ""));
    // A quote that is never closed swallows the rest of the file, and in the last column that fits the header.
    if (table_->num_rows() == 0 ||
        strings(table_->num_columns() - 1).GetView(table_->num_rows() - 1).find_first_of("\r\n") ==
            std::string_view::npos)
      return;
    const Bytes bytes = file_bytes(source_.file);
    const std::size_t count = std::min<std::size_t>(bytes.size(), 100);
    const std::string tail(bytes.slice(bytes.size() - count, count).text());
    if (const auto last = tail.find_last_not_of("\r\n "); last != std::string::npos && tail[last] != '"')
      throw DataError(place(table_->num_rows() - 1), "a cell opens a quote and never closes it");
  }

  std::string place(std::int64_t record, std::optional<std::int64_t> skipped = {}) const {
    std::int64_t line = source_.header_line + 1 + record +
                        skipped.value_or(std::ranges::upper_bound(skipped_, record) - skipped_.begin());
    for (const std::string& name : names()) line += std::ranges::count(name, '\n');
    for (const auto& cells : columns_)
      for (std::int64_t earlier = 0; earlier < record; ++earlier)
        line += std::ranges::count(cells->GetView(earlier), '\n');
    return fmt::format("{}:{}", source_.file.string(), line);
  }

  /// The first row with another number of cells than the header.
  struct Misfit {
    std::int64_t record;
    std::int64_t skipped;
    int cells;
  };

  CellSource source_;
  std::shared_ptr<arrow::Table> table_;
  std::vector<std::shared_ptr<arrow::LargeBinaryArray>> columns_;
  /// The table's rows that are not blank.
  std::vector<std::int64_t> records_;
  /// For each line that is not in the table, the record that follows it.
  std::vector<std::int64_t> skipped_;
  std::optional<Misfit> misfit_;
};

class ParquetCells final : public Cells {
 public:
  explicit ParquetCells(const fs::path& file) : file_(file) {
    const auto reader =
        checked(parquet::arrow::OpenFile(checked(arrow::io::ReadableFile::Open(file)), arrow::default_memory_pool()));
    table_ = checked(reader->ReadTable());
  }

  std::vector<std::string> names() const override { return table_->ColumnNames(); }
  std::int64_t size() const override { return table_->num_rows(); }
  std::string where(std::int64_t row) const override { return fmt::format("{}, row {}", file_.string(), row + 1); }

  std::vector<Cell> column(int index) override {
    std::vector<Cell> cells;
    cells.reserve(size());
    for (const auto& chunk : table_->column(index)->chunks())
      for (std::int64_t row = 0; row < chunk->length(); ++row) cells.push_back(cell(*chunk, row));
    return cells;
  }

  void write(std::span<const std::int64_t> rows, const fs::path& file) const override {
    std::vector<std::shared_ptr<arrow::Table>> parts{table_->Slice(0, 0)};
    // A slice costs far more than a row, so they are joined a few thousand at a time.
    for (; !rows.empty(); rows = rows.subspan(std::min<std::size_t>(rows.size(), 4096))) {
      std::vector<std::shared_ptr<arrow::Table>> slices;
      for (const std::int64_t row : rows.first(std::min<std::size_t>(rows.size(), 4096)))
        slices.push_back(table_->Slice(row, 1));
      parts.push_back(checked(checked(arrow::ConcatenateTables(slices))->CombineChunks()));
    }
    const auto out = checked(arrow::io::FileOutputStream::Open(file));
    check(parquet::arrow::WriteTable(*checked(arrow::ConcatenateTables(parts)), arrow::default_memory_pool(), out));
    check(out->Close());
  }

 private:
  Cell cell(const arrow::Array& array, std::int64_t row) {
    if (array.IsNull(row)) return {};
    const auto value = [&]<class Typed>(std::type_identity<Typed>) {
      return static_cast<const Typed&>(array).GetView(row);
    };
    switch (array.type_id()) {
      case arrow::Type::DOUBLE: return value(std::type_identity<arrow::DoubleArray>());
      case arrow::Type::FLOAT: return value(std::type_identity<arrow::FloatArray>());
      case arrow::Type::INT64: return value(std::type_identity<arrow::Int64Array>());
      case arrow::Type::INT32: return std::int64_t{value(std::type_identity<arrow::Int32Array>())};
      case arrow::Type::STRING: return value(std::type_identity<arrow::StringArray>());
      case arrow::Type::LARGE_STRING: return value(std::type_identity<arrow::LargeStringArray>());
      case arrow::Type::DICTIONARY: {
        const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
        return cell(*coded.dictionary(), coded.GetValueIndex(row));
      }
      // The rarer types, such as flags, decimals and dates, count as they would in a CSV file.
      default: return texts_.emplace_back(checked(array.GetScalar(row))->ToString());
    }
  }

  fs::path file_;
  std::shared_ptr<arrow::Table> table_;
  std::deque<std::string> texts_;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] void muster_read_cells(const CellSource& source,
                                                                 std::unique_ptr<Cells>& cells) {
  arrow::util::InitializeUTF8();
  try {
    if (source.delimiter == 0)
      cells = std::make_unique<ParquetCells>(source.file);
    else
      cells = std::make_unique<CsvCells>(source);
  } catch (const DataError&) {
    throw;
  } catch (const std::exception& error) {
    throw DataError(source.file,
                    source.delimiter == 0 ? "a file cannot be read as Parquet" : "a file cannot be read as CSV",
                    error.what());
  }
}

}  // namespace muster::datasets
