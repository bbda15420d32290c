#include <cmath>
#include <cstring>
#include <limits>

#include <muster/update.hpp>

#include "support/check.hpp"

namespace muster::test {

TEST_CASE("writing to a copy of a tensor leaves the original as it was") {
  const Tensor original = Tensor::of<float>("w", {1, 2});
  Tensor copy = original;
  CHECK(copy.bytes().same_as(original.bytes()));
  copy.mutable_values<float>()[0] = 9;
  CHECK(values_of(original) == Numbers{1, 2});
  CHECK(values_of(copy) == Numbers{9, 2});
}

TEST_CASE("writing to bytes leaves a slice of them as it was") {
  Bytes whole = Bytes::copy_of("abcd");
  const Bytes slice = whole.slice(1, 2);
  whole.edit()[1] = std::byte{'X'};
  CHECK(slice.text() == "bc");
  CHECK(whole.text() == "aXcd");
  CHECK_FAILS(whole.slice(3, 2), "outside");
}

TEST_CASE("a lazy tensor is read block by block without being loaded") {
  const std::vector<float> stored{1, 2, 3, 4};
  const Tensor tensor("w", DType::f32, {4}, Bytes::lazy(16, [&](std::size_t offset, std::span<std::byte> out) {
                        std::memcpy(out.data(), &stored[offset / 4], out.size());
                      }));
  Numbers block(2);
  tensor.read(1, block);
  CHECK(block == Numbers{2, 3});
  CHECK(tensor.finite());
  CHECK_FALSE(tensor.bytes().in_memory());
  CHECK(tensor.values<float>()[3] == 4);
}

TEST_CASE("values are rounded once, to nearest and ties to even") {
  // Just above a tie: rounding to f32 first would land on the tie, and then go down.
  CHECK(values_of(
            tensor_of("w", DType::bf16, {1 + 0x1p-8 + 0x1p-40, 1 + 0x1p-8, 1 + (3 * 0x1p-8), -1 - 0x1p-8 + 0x1p-40})) ==
        Numbers{1 + 0x1p-7, 1, 1 + 0x1p-6, -1});
  CHECK(values_of(tensor_of("w", DType::f16, {1 + 0x1p-11 + 0x1p-40, 1 + 0x1p-11})) == Numbers{1 + 0x1p-10, 1});
  CHECK(values_of(tensor_of("w", DType::i8, {0.5, 1.5, -2.5, 300, -300})) == Numbers{0, 2, -2, 127, -128});
}

TEST_CASE("a NaN or an infinity is found in the last value of every floating dtype") {
  for (const DType dtype : {DType::f64, DType::f32, DType::f16, DType::bf16}) {
    Numbers values(40'001, 65000);
    CHECK(tensor_of("w", dtype, values).finite());
    for (const double bad : {std::nan(""), -std::numeric_limits<double>::infinity()}) {
      values.back() = bad;
      CHECK_FALSE(tensor_of("w", dtype, values).finite());
    }
  }
}

TEST_CASE("a tensor refuses a wrong dtype, size or shape by name") {
  CHECK_FAILS(Tensor::of<float>("w", {1}).values<double>(), "\"w\" holds f32, not f64");
  CHECK_FAILS(Tensor("w", DType::f32, {3}, Bytes::allocate(8)), "needs 12 bytes but has 8");
  CHECK_FAILS(Tensor::zeros("w", DType::f32, {1LL << 40, 1LL << 40}), "impossible shape");
}

TEST_CASE("weights and differences describe the same update") {
  Payload model = weights({1, 1});
  model.tensors.push_back(Tensor::of<std::int64_t>("steps", {5}));
  Payload result = weights({4, 5});
  result.tensors.push_back(Tensor::of<std::int64_t>("steps", {9}));
  const Payload difference = to_difference(model, result);
  CHECK(values_of(difference.at("w")) == Numbers{3, 4});
  CHECK(values_of(difference.at("steps")) == Numbers{9});
  for (const Payload& either : {result, difference}) {
    CHECK(update_norm(model, either) == 5);
    const Payload halfway = apply_update(model, scale_update(model, either, 0.5));
    CHECK(values_of(halfway.at("w")) == Numbers{2.5, 3});
    CHECK(values_of(halfway.at("steps")) == Numbers{9});
  }
}

}  // namespace muster::test
