#include "core/tensor/safetensors.hpp"

#include <array>
#include <bit>
#include <cstring>
#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <muster/error.hpp>

#include "core/base/file.hpp"
#include "core/tensor/model_folder.hpp"

namespace muster {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little,
              "safetensors is little-endian, and tensors are used in place");

constexpr std::array<std::string_view, 16> dtype_names{"F64", "F32",     "F16",     "BF16", "I64", "I32",
                                                       "I16", "I8",      "U8",      "BOOL", "U16", "U32",
                                                       "U64", "F8_E4M3", "F8_E5M2", "C64"};
constexpr const char* metadata_key = "__metadata__";
constexpr std::size_t length_bytes = 8;

struct Entry {
  std::string name;
  DType dtype;
  Shape shape;
  std::size_t begin;
  std::size_t end;
};

std::vector<std::int64_t> counts(const std::string& name, const json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() || !std::ranges::all_of(*list, &json::is_number_unsigned))
    throw Error(fmt::format("tensor \"{}\" has no valid {}", name, key));
  return list->get<std::vector<std::int64_t>>();
}

Entry parse_entry(const std::string& name, const json& entry) {
  const auto dtype = entry.at("dtype").get<std::string>();
  const auto* known = std::ranges::find(dtype_names, dtype);
  if (known == dtype_names.end()) throw Error(fmt::format("tensor \"{}\" has the unsupported dtype {}", name, dtype));
  const auto offsets = counts(name, entry, "data_offsets");
  if (offsets.size() != 2 || offsets[0] < 0 || offsets[0] > offsets[1])
    throw Error(fmt::format("tensor \"{}\" has no valid data_offsets", name));
  Entry parsed{name, static_cast<DType>(known - dtype_names.begin()), counts(name, entry, "shape"),
               static_cast<std::size_t>(offsets[0]), static_cast<std::size_t>(offsets[1])};
  if (parsed.dtype == DType::c64) parsed.shape.push_back(2);
  return parsed;
}

Shape stored_shape(const Tensor& tensor) {
  Shape shape = tensor.shape();
  if (tensor.dtype() != DType::c64) return shape;
  if (shape.empty() || shape.back() != 2)
    throw Error(fmt::format("the shape of the c64 tensor \"{}\" must end with 2", tensor.name()));
  shape.pop_back();
  return shape;
}

std::vector<Entry> parse_header(std::string_view text, std::map<std::string, std::string>& metadata) {
  // Each tensor opens three brackets. Counting them bounds the parser's memory before it starts.
  if (std::cmp_greater(std::ranges::count(text, '[') + std::ranges::count(text, '{'), (3 * max_tensors) + 2))
    throw Error(fmt::format("it has more than {} tensors", max_tensors));
  try {
    const json header = json::parse(text);
    if (!header.is_object()) throw Error("its header is not a JSON object");
    std::vector<Entry> entries;
    for (const auto& [name, entry] : header.items()) {
      if (name != metadata_key)
        entries.push_back(parse_entry(name, entry));
      else if (!entry.is_null())
        entry.get_to(metadata);
    }
    return entries;
  } catch (const json::exception& error) {
    throw Error(fmt::format("its header is malformed: {:.200}", error.what()));
  }
}

}  // namespace

void sort_for_storage(std::vector<Tensor>& tensors) {
  std::ranges::stable_sort(tensors, std::greater(), [](const Tensor& tensor) {
    return size_of(tensor.dtype()) * (tensor.dtype() == DType::c64 ? 2 : 1);
  });
}

Blob encode_safetensors(const TensorFile& file) {
  if (file.tensors.size() > max_tensors)
    throw Error(fmt::format("there are {} tensors; the limit is {}", file.tensors.size(), max_tensors));
  std::vector<Tensor> tensors = file.tensors;
  sort_for_storage(tensors);

  json header = json::object();
  std::size_t offset = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.name() == metadata_key) throw Error(fmt::format("a tensor cannot be named \"{}\"", metadata_key));
    if (header.contains(tensor.name())) throw Error(fmt::format("two tensors are named \"{}\"", tensor.name()));
    header[tensor.name()] = {{"dtype", dtype_names.at(static_cast<std::size_t>(tensor.dtype()))},
                             {"shape", stored_shape(tensor)},
                             {"data_offsets", {offset, offset + tensor.bytes().size()}}};
    offset += tensor.bytes().size();
  }
  if (!file.metadata.empty()) header[metadata_key] = file.metadata;

  std::string text(length_bytes, '\0');
  try {
    text += header.dump();
  } catch (const json::type_error&) {
    throw Error("a tensor's name is not valid UTF-8");
  }
  text.append((8 - (text.size() % 8)) % 8, ' ');
  const std::uint64_t length = text.size() - length_bytes;
  if (length > max_header_bytes)
    throw Error(fmt::format("the tensors' header has {} bytes; the limit is {}", length, max_header_bytes));
  std::memcpy(text.data(), &length, length_bytes);

  Blob blob(text);
  for (const Tensor& tensor : tensors) blob.append(tensor.bytes());
  return blob;
}

TensorFile decode_safetensors(const Bytes& bytes) {
  if (bytes.size() < length_bytes) throw Error(fmt::format("it has only {} bytes", bytes.size()));
  std::uint64_t length = 0;
  std::memcpy(&length, bytes.slice(0, length_bytes).view().data(), length_bytes);
  if (length > bytes.size() - length_bytes) throw Error("its header would end past its last byte");
  if (length > max_header_bytes)
    throw Error(fmt::format("its header has {} bytes; the limit is {}", length, max_header_bytes));

  TensorFile file;
  std::vector<Entry> entries = parse_header(bytes.slice(length_bytes, length).text(), file.metadata);
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });

  const std::size_t start = length_bytes + length;
  std::size_t offset = 0;
  for (Entry& entry : entries) {
    if (entry.begin != offset) throw Error(fmt::format("tensor \"{}\" overlaps another or follows a gap", entry.name));
    if (entry.end > bytes.size() - start) throw Error(fmt::format("it is cut short in tensor \"{}\"", entry.name));
    Bytes values = bytes.slice(start + entry.begin, entry.end - entry.begin);
    if (values.in_memory() && reinterpret_cast<std::uintptr_t>(values.view().data()) % size_of(entry.dtype) != 0)
      values = Bytes::copy_of(values.text());
    file.tensors.emplace_back(std::move(entry.name), entry.dtype, std::move(entry.shape), std::move(values));
    offset = entry.end;
  }
  if (start + offset != bytes.size())
    throw Error(fmt::format("{} bytes follow its last tensor", bytes.size() - start - offset));
  return file;
}

std::vector<Tensor> load_safetensors(const std::filesystem::path& file) {
  std::vector<Tensor> tensors;
  std::set<std::string> names;
  for (const std::filesystem::path& shard : weight_files(file)) {
    const Bytes bytes = file_bytes(shard);
    try {
      for (Tensor& tensor : decode_safetensors(bytes).tensors) {
        if (!names.insert(tensor.name()).second)
          throw Error(fmt::format("another shard has \"{}\" too", tensor.name()));
        tensors.push_back(std::move(tensor));
      }
    } catch (const Error& error) {
      throw InputError(fmt::format("{} is not a valid safetensors file: {}", shard.string(), error.what()));
    }
  }
  return tensors;
}

std::vector<Bytes> safetensors_parts(const std::vector<Tensor>& tensors) {
  return encode_safetensors({.tensors = tensors}).parts();
}

std::vector<Tensor> parse_safetensors(const Bytes& bytes) { return decode_safetensors(bytes).tensors; }

void save_safetensors(const std::filesystem::path& file, const std::vector<Tensor>& tensors) {
  write_file(file, encode_safetensors({.tensors = tensors}));
}

}  // namespace muster
