#include "core/tensor/safetensors.hpp"

#include "core/tensor/durable_state.hpp"
#include "unit/property.hpp"

namespace muster::test {
namespace {

Bytes file_of(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  return Bytes::copy_of(std::string(reinterpret_cast<const char*>(&length), 8) + header + data);
}

}  // namespace

TEST_CASE("any tensors come back from safetensors as they went in, each aligned") {
  check_property([] {
    std::vector<Tensor> tensors;
    for (int i = pick(0, 6); i > 0; --i) {
      Shape shape(pick(0, 3));
      for (std::int64_t& extent : shape) extent = pick(0, 3);
      Tensor& tensor =
          tensors.emplace_back(Tensor::allocate("t\"é" + std::to_string(i), static_cast<DType>(pick(0, 9)), shape));
      for (std::byte& byte : tensor.mutable_bytes()) byte = static_cast<std::byte>(pick(0, 255));
    }
    const Payload back{.tensors = decode_safetensors(encode_safetensors({.tensors = tensors}).joined()).tensors};
    RC_ASSERT(back.tensors.size() == tensors.size());
    for (const Tensor& tensor : tensors) {
      const Tensor& same = back.at(tensor.name());
      RC_ASSERT((same.dtype() == tensor.dtype() && same.shape() == tensor.shape() &&
                 same.bytes().text() == tensor.bytes().text()));
      RC_ASSERT(reinterpret_cast<std::uintptr_t>(same.bytes().view().data()) % size_of(same.dtype()) == 0U);
    }
  });
}

TEST_CASE("a file cut short at any byte is refused") {
  const Bytes whole = encode_safetensors({.tensors = weights({1, 2, 3}).tensors}).joined();
  for (std::size_t size = 0; size < whole.size(); ++size)
    CHECK_THROWS_AS(decode_safetensors(whole.slice(0, size)), Error);
}

TEST_CASE("a malformed header is refused with its fault") {
  const auto one = [](const std::string& entry, const std::string& data) {
    return decode_safetensors(file_of("{\"w\":" + entry + "}", data));
  };
  CHECK(values_of(one(R"({"dtype":"I16","shape":[1],"data_offsets":[0,2]}  )", {7, 0}).tensors.at(0)) == Numbers{7});
  CHECK_FAILS(one(R"({"dtype":"F8_E8M0","shape":[1],"data_offsets":[0,1]})", "x"), "unsupported dtype F8_E8M0");
  CHECK_FAILS(one(R"({"dtype":"U8","shape":[-1],"data_offsets":[0,1]})", "x"), "no valid shape");
  CHECK_FAILS(one(R"({"dtype":"U8","shape":[2],"data_offsets":[0,1]})", "x"), "needs 2 bytes but has 1");
  CHECK_FAILS(one(R"({"dtype":"U8","shape":[1],"data_offsets":[1,2]})", "xy"), "follows a gap");
  CHECK_FAILS(one(R"({"dtype":"U8","shape":[1],"data_offsets":[0,1]})", "xy"), "1 bytes follow");
  CHECK_FAILS(one(R"({"dtype":"U8","shape":[4294967296,4294967296],"data_offsets":[0,0]})", ""), "impossible shape");
  CHECK_FAILS(one("3", ""), "malformed");
  CHECK_FAILS(one(std::string(400'000, '['), ""), "more than 100000 tensors");
}

TEST_CASE("names that the format cannot hold are refused") {
  const Tensor tensor = Tensor::of<float>("w", {1});
  CHECK_FAILS(encode_safetensors({.tensors = {tensor, tensor}}), "two tensors are named \"w\"");
  CHECK_FAILS(encode_safetensors({.tensors = {tensor.renamed("__metadata__")}}), "cannot be named");
  CHECK_FAILS(encode_safetensors({.tensors = {tensor.renamed("\xff")}}), "UTF-8");
}

TEST_CASE("durable state keeps each entry's tensors and metadata apart") {
  DurableState state{.entries = {{"a", weights({1}, 3)}, {"b/c", weights({2})}}};
  state.entries["a"].meta = {{"binary", std::string("\0\xff", 2)}, {"flag", true}, {"count", -4}, {"rate", 0.5}};
  const DurableState back = DurableState::decode(state.encode().joined());
  CHECK(values_of(back.entries.at("a").at("w")) == Numbers{1});
  CHECK(values_of(back.entries.at("b/c").at("w")) == Numbers{2});
  CHECK(back.entries.at("a").samples == 3);
  CHECK((back.entries.at("a").meta == state.entries["a"].meta));
}

}  // namespace muster::test
