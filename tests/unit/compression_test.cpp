#include "core/tensor/compression.hpp"

#include <cmath>
#include <random>

#include "unit/property.hpp"

namespace muster::test {
namespace {

using proto::Packed;

Tensor random_tensor(const std::string& name, std::size_t size, DType dtype = DType::f32) {
  std::mt19937 random(size);
  Numbers values(size);
  for (double& value : values) value = std::normal_distribution<double>()(random);
  return tensor_of(name, dtype, values);
}

Payload there_and_back(const std::vector<Tensor>& tensors, const Compression& how, std::uint64_t seed = 0) {
  PackedList packed;
  const std::vector<Tensor> sent = compress(tensors, how, seed, packed);
  return {.tensors = expand(sent, packed), .samples = static_cast<std::int64_t>(bytes_in(sent))};
}

}  // namespace

TEST_CASE("a quantized value is within half a step of its block, and a constant block is exact") {
  check_property(
      [] {
        const unsigned bits = 4 * pick(1, 2);
        const Tensor tensor = random_tensor("w", pick(1, 9000), DType::f64);
        const Numbers given = values_of(tensor);
        const Numbers back = values_of(there_and_back({tensor}, {.bits = bits}).at("w"));
        for (std::size_t first = 0; first < given.size(); first += 512) {
          const auto block = std::span(given).subspan(first, std::min<std::size_t>(512, given.size() - first));
          const double step = (std::ranges::max(block) - std::ranges::min(block)) / ((1U << bits) - 1);
          RC_ASSERT(std::ranges::equal(block, std::span(back).subspan(first, block.size()),
                                       [&](double a, double b) { return std::abs(a - b) <= step * 0.500001; }));
        }
      },
      40);
  CHECK(values_of(there_and_back({tensor_of("w", DType::f64, Numbers(600, 0.1))}, {.bits = 4}).at("w")) ==
        Numbers(600, 0.1));
}

TEST_CASE("a cast rounds once, and leaves integers, empty tensors and NaN alone") {
  const Payload back = there_and_back({tensor_of("w", DType::f32, {1.0009, 3}), tensor_of("n", DType::i64, {70001}),
                                       tensor_of("e", DType::f32, {}), tensor_of("bad", DType::f32, {NAN})},
                                      {.cast = DType::f16});
  CHECK(back.at("w").dtype() == DType::f32);
  CHECK(values_of(back.at("w")) == Numbers{1 + 0x1p-10, 3});
  CHECK(values_of(back.at("n")) == Numbers{70001});
  CHECK(back.at("e").size() == 0);
  CHECK(values_of(
            there_and_back({tensor_of("1.running_var", DType::f32, {1, 2})}, {.choice = Packed::RANDOM, .keep = 0.5})
                .tensors.at(0)) == Numbers{1, 2});
  CHECK_FALSE(back.at("bad").finite());
  CHECK_FAILS(there_and_back({tensor_of("w", DType::f32, {1e5})}, {.cast = DType::f16}), "beyond the range of f16");
}

TEST_CASE("sparsifying keeps the largest values of all tensors together, or a random share that costs no indices") {
  const Payload few = there_and_back({tensor_of("a", DType::f32, {1, -5, 2, 2}), tensor_of("b", DType::f32, {2, 9})},
                                     {.choice = Packed::LARGEST, .keep = 0.5});
  CHECK(values_of(few.at("a")) == Numbers{0, -5, 2, 0});
  CHECK(values_of(few.at("b")) == Numbers{0, 9});

  const Tensor tensor = random_tensor("w", 20'000);
  const Numbers given = values_of(tensor);
  for (const auto choice : {Packed::LARGEST, Packed::RANDOM}) {
    const Payload sparse = there_and_back({tensor}, {.choice = choice, .keep = 0.13});
    const Numbers back = values_of(sparse.at("w"));
    CHECK(std::ranges::count(back, 0) == 17'400);
    CHECK(std::ranges::equal(back, given, [](double a, double b) { return a == 0 || a == b; }));
    if (choice == Packed::RANDOM) CHECK(sparse.samples == 2600 * 4);
  }
  const Compression random{.choice = Packed::RANDOM, .keep = 0.5};
  CHECK((values_of(there_and_back({tensor}, random, 1).at("w")) !=
         values_of(there_and_back({tensor}, random, 2).at("w"))));
}

TEST_CASE("any part of a compressed tensor can be read without loading the rest") {
  check_property(
      [] {
        const Compression how{
            .bits = 4U * pick(0, 2), .choice = static_cast<Packed::Choice>(pick(0, 2)), .keep = pick(1, 100) / 100.0};
        const Tensor tensor = random_tensor("w", pick(1, 10'000), static_cast<DType>(pick(0, 3)));
        const Bytes lazy = there_and_back({tensor}, how).at("w").bytes();
        const int offset = pick(0, static_cast<int>(lazy.size()));
        const Bytes part = lazy.slice(offset, pick(0, static_cast<int>(lazy.size()) - offset));
        const std::string early(part.text());
        RC_ASSERT(!lazy.in_memory());
        RC_ASSERT(lazy.text().substr(offset, early.size()) == early);
      },
      60);
}

TEST_CASE("compressed tensors that do not fit their description are refused") {
  PackedList packed;
  const std::vector<Tensor> sent =
      compress({random_tensor("w", 5000)}, {.bits = 8, .choice = Packed::LARGEST, .keep = 0.5}, 0, packed);
  const std::vector<std::function<void(Packed&)>> faults{[](Packed& one) { one.set_kept(one.kept() + 1); },
                                                         [](Packed& one) { one.set_bits(3); },
                                                         [](Packed& one) { one.set_dtype(4); },
                                                         [](Packed& one) { one.add_shape(std::int64_t{1} << 62U); },
                                                         [](Packed& one) { one.set_name("other"); },
                                                         [](Packed& one) { one.set_choice(Packed::ALL); }};
  for (const auto& fault : faults) {
    PackedList wrong = packed;
    fault(wrong[0]);
    CHECK_FAILS(expand(sent, wrong), "is malformed");
  }
}

}  // namespace muster::test
