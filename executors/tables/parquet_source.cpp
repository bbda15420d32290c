// A Parquet file, or a folder of them as Spark and pandas write one. Only the wanted columns are read.

#include <chrono>
#include <cstring>
#include <numeric>
#include <set>

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/io/file.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/table.h>
#include <arrow/util/key_value_metadata.h>
#include <arrow/util/uri.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/writer.h>

#include "arrow_status.hpp"
#include "cells/dates.hpp"
#include "source.hpp"

namespace muster::datasets {
namespace {

namespace fs = std::filesystem;

/// In the order of their numbers, without the files such as _SUCCESS that lie beside them.
std::vector<fs::path> parquet_parts(const fs::path& path) {
  if (!fs::is_directory(path)) return {path};
  std::vector<fs::path> parts;
  for (fs::recursive_directory_iterator entry(path); entry != end(entry); ++entry) {
    if (entry->path().filename().string().find_first_of("_.") == 0)
      entry.disable_recursion_pending();
    else if (!entry->is_directory())
      parts.push_back(entry->path());
  }
  if (parts.empty()) throw DataError(path, "a folder holds no Parquet file");
  std::ranges::sort(
      parts, [](const fs::path& one, const fs::path& other) { return strverscmp(one.c_str(), other.c_str()) < 0; });
  return parts;
}

std::unique_ptr<parquet::arrow::FileReader> parquet_reader(const fs::path& file, std::size_t columns) {
  parquet::ReaderProperties reading;
  reading.enable_buffered_stream();
  parquet::ArrowReaderProperties converting;
  converting.set_pre_buffer(false);
  converting.set_batch_size(static_cast<std::int64_t>((block_cells / std::max<std::size_t>(columns, 1)) + 256));
  parquet::arrow::FileReaderBuilder builder;
  check(builder.OpenFile(file, false, reading));
  return checked(builder.properties(converting)->Build());
}

double days_in(std::int64_t count, arrow::TimeUnit::type unit) {
  return static_cast<double>(count) / std::pow(1000.0, static_cast<int>(unit)) / 86'400;
}

/// As the clock in the column's own time zone showed it. The file holds UTC.
std::string local_time(std::int64_t count, const arrow::TimestampType& type) {
  namespace clock = std::chrono;
  const double days = days_in(count, type.unit());
  clock::seconds offset{};
  if (std::tm parts{}; strptime(type.timezone().c_str(), "%z", &parts) != nullptr && type.timezone().front() != 'Z')
    offset = clock::seconds(parts.tm_gmtoff);
  else if (!type.timezone().empty() && type.timezone() != "UTC")
    offset = clock::locate_zone(type.timezone())
                 ->get_info(clock::sys_seconds(clock::seconds(std::llround(days * 86'400))))
                 .offset;
  return date_text(std::round((days * 86'400) + static_cast<double>(offset.count())) / 86'400);
}

Cell cell_of(const arrow::Array& array, std::int64_t row, Block& block) {
  using Kind = Cell::Kind;
  if (array.IsNull(row)) return {};
  const auto value = [&]<class Typed>(std::type_identity<Typed>) {
    return static_cast<const Typed&>(array).GetView(row);
  };
  const auto whole = [](std::int64_t number) { return Cell{Kind::whole, 0, {.whole = number}}; };
  switch (array.type_id()) {
    case arrow::Type::DOUBLE: return Cell::of(Kind::real, value(std::type_identity<arrow::DoubleArray>()));
    case arrow::Type::FLOAT: return Cell::of(Kind::single, value(std::type_identity<arrow::FloatArray>()));
    case arrow::Type::INT64: return whole(value(std::type_identity<arrow::Int64Array>()));
    case arrow::Type::INT32: return whole(value(std::type_identity<arrow::Int32Array>()));
    case arrow::Type::INT16: return whole(value(std::type_identity<arrow::Int16Array>()));
    case arrow::Type::INT8: return whole(value(std::type_identity<arrow::Int8Array>()));
    case arrow::Type::BOOL:
      return Cell::of(Kind::raw, value(std::type_identity<arrow::BooleanArray>()) ? "true" : "false");
    case arrow::Type::STRING: return Cell::of(Kind::raw, trimmed(value(std::type_identity<arrow::StringArray>())));
    case arrow::Type::LARGE_STRING:
      return Cell::of(Kind::raw, trimmed(value(std::type_identity<arrow::LargeStringArray>())));
    case arrow::Type::EXTENSION:
      return cell_of(*static_cast<const arrow::ExtensionArray&>(array).storage(), row, block);
    case arrow::Type::DICTIONARY: {
      const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
      return cell_of(*coded.dictionary(), coded.GetValueIndex(row), block);
    }
    case arrow::Type::FIXED_SIZE_BINARY: {
      const std::string_view bytes = value(std::type_identity<arrow::FixedSizeBinaryArray>());
      std::string hex = fmt::format("{:02x}", fmt::join(std::as_bytes(std::span(bytes)), ""));
      // Sixteen bytes are a UUID.
      for (const std::size_t dash : {8, 13, 18, 23})
        if (bytes.size() == 16) hex.insert(dash, "-");
      return block.keep(Kind::text, std::move(hex));
    }
    case arrow::Type::DATE32:
    case arrow::Type::DATE64: return block.keep(Kind::text, checked(array.GetScalar(row))->ToString());
    case arrow::Type::TIMESTAMP:
      return block.keep(Kind::text, local_time(value(std::type_identity<arrow::TimestampArray>()),
                                               static_cast<const arrow::TimestampType&>(*array.type())));
    case arrow::Type::DURATION:
      return Cell::of(Kind::number, days_in(value(std::type_identity<arrow::DurationArray>()),
                                            static_cast<const arrow::DurationType&>(*array.type()).unit()));
    case arrow::Type::LIST: {
      // As the findings of a multilabel problem are listed in a CSV file.
      const auto items = static_cast<const arrow::ListArray&>(array).value_slice(row);
      std::string text;
      for (std::int64_t item = 0; item < items->length(); ++item)
        text.append(item > 0 ? "|" : "") += text_of(cell_of(*items, item, block));
      return block.keep(Kind::raw, std::move(text));
    }
    // The rarer types, such as decimals, count as they would in a CSV file.
    default: return block.keep(Kind::raw, std::string(trimmed(checked(array.GetScalar(row))->ToString())));
  }
}

Names pandas_index(const arrow::Schema& schema) {
  Names names;
  const auto text = schema.HasMetadata() ? schema.metadata()->Get("pandas").ValueOr("{}") : "{}";
  for (const auto& column : nlohmann::json::parse(text).value("index_columns", nlohmann::json::array()))
    if (column.is_string()) names.push_back(heading(column.get<std::string>()));
  return names;
}

class ParquetSource final : public Source {
 public:
  explicit ParquetSource(const fs::path& path) : parts_(parquet_parts(path)) {
    header_place = title = path;
    layout.extension = path.extension();
    reading([&] {
      const auto schema = schema_of(*parquet_reader(parts_.front(), 0));
      std::ranges::transform(schema->field_names(), std::back_inserter(headings), heading);
      index = pandas_index(*schema);
      for (const auto& [name, value] : partition(parts_.front()))
        if (std::ranges::count(headings, name) == 0) headings.push_back(name);
    });
  }

  std::optional<Block> next(const std::vector<std::size_t>& wanted) override {
    std::optional<Block> block;
    reading([&] {
      while (!block && part_ < parts_.size()) {
        if (!batches_) begin_part(wanted);
        if (const std::shared_ptr<arrow::RecordBatch> batch = checked(batches_->Next())) {
          block = block_of(batch, wanted);
        } else {
          batches_.reset();
          ++part_;
        }
      }
    });
    return block;
  }

 private:
  void reading(const std::function<void()>& work) const {
    try {
      work();
    } catch (const DataError&) {
      throw;
    } catch (const std::exception& error) {
      throw DataError(parts_.at(part_), "a file cannot be read as Parquet", error.what());
    }
  }

  static std::shared_ptr<arrow::Schema> schema_of(parquet::arrow::FileReader& reader) {
    std::shared_ptr<arrow::Schema> schema;
    check(reader.GetSchema(&schema));
    return schema;
  }

  /// A folder such as year=2020 gives its parts a column.
  std::map<std::string, std::string> partition(const fs::path& part) const {
    std::map<std::string, std::string> values;
    for (const std::string folder : part.lexically_relative(title).parent_path())
      if (const std::size_t sign = folder.find('='); sign != std::string::npos)
        values[folder.substr(0, sign)] =
            folder.ends_with("__HIVE_DEFAULT_PARTITION__") ? "" : arrow::util::UriUnescape(folder.substr(sign + 1));
    return values;
  }

  void begin_part(const std::vector<std::size_t>& wanted) {
    reader_ = parquet_reader(parts_[part_], wanted.size());
    partition_ = partition(parts_[part_]);
    line_ = 0;
    const parquet::SchemaDescriptor& schema = *reader_->parquet_reader()->metadata()->schema();
    std::set<std::string> names;
    for (const std::size_t column : wanted) names.insert(headings[column]);
    std::vector<int> leaves;
    for (int leaf = 0; leaf < schema.num_columns(); ++leaf)
      if (names.contains(heading(schema.GetColumnRoot(leaf)->name()))) leaves.push_back(leaf);
    std::vector<int> groups(reader_->num_row_groups());
    std::iota(groups.begin(), groups.end(), 0);
    batches_ = checked(reader_->GetRecordBatchReader(groups, leaves));
    fields_.clear();
    for (int field = 0; const std::string& name : batches_->schema()->field_names())
      fields_.emplace(heading(name), field++);
    for (const std::string& name : names)
      if (!fields_.contains(name) && !partition_.contains(name))
        throw DataError(parts_[part_], "a part of a Parquet folder lacks a column that the first one has",
                        fmt::format("it is \"{}\"", name));
  }

  Block block_of(const std::shared_ptr<arrow::RecordBatch>& batch, const std::vector<std::size_t>& wanted) {
    Block block{.prefix = parts_[part_].string() + ", row ", .storage = batch};
    for (std::int64_t row = 0; row < batch->num_rows(); ++row) {
      block.lines.push_back(++line_);
      block.places.push_back(rows_++);
    }
    for (const std::size_t column : wanted) {
      std::vector<Cell>& cells = block.columns.emplace_back(block.size());
      const auto field = fields_.find(headings[column]);
      if (field == fields_.end()) {
        std::ranges::fill(cells, block.keep(Cell::Kind::raw, partition_.at(headings[column])));
        continue;
      }
      const arrow::Array& array = *batch->columns()[field->second];
      for (std::int64_t row = 0; row < array.length(); ++row) cells[row] = cell_of(array, row, block);
    }
    return block;
  }

  std::vector<fs::path> parts_;
  std::size_t part_ = 0;
  std::int64_t rows_ = 0;
  // These are of the part that is open.
  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  std::map<std::string, std::string> partition_;
  std::map<std::string, int> fields_;
  std::int64_t line_ = 0;
};

}  // namespace

std::unique_ptr<Source> open_parquet(const TableSpec& spec) { return std::make_unique<ParquetSource>(spec.source); }

RowWriter parquet_copier(const fs::path& file) {
  return
      [table = checked(parquet_reader(file, 0)->ReadTable())](std::span<const std::int64_t> rows, const fs::path& to) {
        std::vector<std::shared_ptr<arrow::Table>> parts{table->Slice(0, 0)};
        // A slice costs far more than a row, so they are joined a few thousand at a time.
        for (; !rows.empty(); rows = rows.subspan(std::min<std::size_t>(rows.size(), 4096))) {
          std::vector<std::shared_ptr<arrow::Table>> slices;
          for (const std::int64_t row : rows.first(std::min<std::size_t>(rows.size(), 4096)))
            slices.push_back(table->Slice(row, 1));
          parts.push_back(checked(checked(arrow::ConcatenateTables(slices))->CombineChunks()));
        }
        const auto out = checked(arrow::io::FileOutputStream::Open(to));
        // With Arrow's own schema, the file keeps pandas' note of its index.
        check(parquet::arrow::WriteTable(*checked(arrow::ConcatenateTables(parts)), arrow::default_memory_pool(), out,
                                         parquet::DEFAULT_MAX_ROW_GROUP_LENGTH, parquet::default_writer_properties(),
                                         parquet::ArrowWriterProperties::Builder().store_schema()->build()));
        check(out->Close());
      };
}

}  // namespace muster::datasets
