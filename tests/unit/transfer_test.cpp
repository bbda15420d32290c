// The parts that keep a model out of memory, and its unchanged tensors off the wire.

#include <muster/update.hpp>

#include "broker/tensor_history.hpp"
#include "core/base/file.hpp"
#include "core/base/spool.hpp"
#include "core/tensor/unchanged.hpp"
#include "unit/property.hpp"

namespace muster::test {
namespace {

std::string text_of(const Blob& blob) { return std::string(blob.joined().text()); }

}  // namespace

TEST_CASE("a tensor in a spool's file is written there, and its copies never see a later write") {
  const TemporaryFolder folder;
  Spool spool(folder.path());
  const Spool::Use spooling(&spool);
  const auto size = static_cast<std::int64_t>(Spool::total_in_memory / sizeof(double)) + 1;
  const auto last = [](const Tensor& tensor) {
    Numbers values(2);
    tensor.read(tensor.size() - 2, values);
    return values;
  };
  Tensor tensor = Tensor::zeros("w", DType::f64, {size});
  tensor.write(size - 1, Numbers{7});
  const Tensor copy = tensor;
  tensor.write(size - 2, Numbers{3});
  CHECK(last(tensor) == Numbers{3, 7});
  CHECK(last(copy) == Numbers{0, 7});
  CHECK_FALSE(tensor.bytes().in_memory());
  // A plugin that asks for the values gets them, and later writes reach what it has got.
  CHECK(tensor.values<double>().back() == 7);
  tensor.write(size - 1, Numbers{9});
  CHECK(tensor.values<double>().back() == 9);
  CHECK(std::ssize(Tensor::allocate("w", DType::f64, {size}).mutable_values<double>()) == size);
  CHECK(Tensor::allocate("small", DType::f64, {size / 16}).bytes().in_memory());
}

TEST_CASE("ranges of bytes pick, divide and cover just what a list of places does") {
  check_property([] {
    std::string text;
    Blob blob;
    for (int part = pick(1, 5); part > 0; --part) {
      const std::size_t start = text.size();
      for (int letter = pick(0, 9); letter > 0; --letter) text += static_cast<char>('0' + text.size());
      blob.append(Bytes::copy_of(text.substr(start)));
    }
    ByteRanges ranges;
    std::string chosen;
    for (std::size_t at = 0; at < text.size(); ++at) {
      if (pick(0, 1) == 0) continue;
      ranges.add(at, at + 1);
      chosen += text[at];
    }
    RC_ASSERT(text_of(ByteRanges::parse(ranges.limits(), text.size()).pick(blob)) == chosen);
    const std::size_t middle = pick(0, static_cast<int>(chosen.size()));
    RC_ASSERT(text_of(ranges.slice(middle, chosen.size()).pick(blob)) == chosen.substr(middle));
    const ByteRanges fewer = ranges.coarsened(2);
    RC_ASSERT(fewer.limits().size() <= 4U);
    RC_ASSERT(std::ranges::includes(text_of(fewer.pick(blob)), chosen));
  });
  for (const std::vector<std::uint64_t>& limits : {std::vector<std::uint64_t>{1}, {2, 1}, {0, 11}, {0, 5, 4, 6}})
    CHECK_THROWS_AS(ByteRanges::parse(limits, 10), InputError);
}

TEST_CASE("any earlier task's tensors, with the ranges that have changed since, are the latest task's") {
  check_property(
      [] {
        TensorHistory history;
        std::vector<std::string> parts(4, std::string(20'000, '-'));
        std::vector<std::string> earlier;
        for (int task = 0; task < 12; ++task) {
          std::string& changed = parts[pick(0, 3)];
          changed[pick(0, 19'999)] = static_cast<char>('a' + task);
          if (pick(0, 9) == 0) changed += '+';
          Blob blob;
          for (const std::string& part : parts) blob.append(Bytes::copy_of(part));
          const std::string now = text_of(blob);
          const auto changes = history.add(blob, std::to_string(task));
          for (std::size_t held = 0; held < earlier.size(); ++held) {
            const ByteRanges lacking = changes->since(std::to_string(held));
            std::string made = earlier[held];
            made.resize(now.size());
            for (std::size_t i = 0; i < lacking.limits().size(); i += 2)
              now.copy(&made[lacking.limits()[i]], lacking.limits()[i + 1] - lacking.limits()[i], lacking.limits()[i]);
            RC_ASSERT((made == now));
            if (held + 1 == earlier.size() && earlier[held].size() == now.size())
              RC_ASSERT(lacking.size() == changed.size());
          }
          earlier.push_back(now);
        }
      },
      30);
}

TEST_CASE("a result without its unchanged tensors stands for the same model, as weights and as differences") {
  check_property([] {
    Payload model;
    Payload result;
    int changed = 0;
    for (const char* name : {"d", "a", "c", "b"}) {
      const DType dtype = std::array{DType::f32, DType::bf16, DType::i64}.at(pick(0, 2));
      model.tensors.push_back(tensor_of(name, dtype, {0, 2}));
      const int fate = pick(0, 2);
      changed += fate == 1 ? 1 : 0;
      if (fate == 2)
        result.withheld.emplace_back(name);
      else
        result.tensors.push_back(tensor_of(name, dtype, {0, 2.0 - (2 * fate)}));
    }
    if (pick(0, 1) == 0) result = to_difference(model, result);
    Payload sent = result;
    const UnchangedList unchanged = leave_out_unchanged(model, sent, {}, true);
    RC_ASSERT(std::ssize(sent.tensors) == changed);
    restore_unchanged(model, sent, unchanged);
    RC_ASSERT(sent.tensors.size() == result.tensors.size());
    for (const Tensor& tensor : result.tensors)
      RC_ASSERT(sent.at(tensor.name()).bytes().text() == tensor.bytes().text());
  });
}

TEST_CASE("a list of unchanged tensors that repeats one, names one that was sent, or goes past the model is refused") {
  const Payload model{.tensors = {tensor_of("a", DType::f32, {1}), tensor_of("b", DType::f32, {1})}};
  for (const std::vector<std::uint32_t>& places : {std::vector<std::uint32_t>{0, 0}, {1}, {2}}) {
    Payload result{.tensors = {model.at("b")}};
    CHECK_FAILS(restore_unchanged(model, result, {places.begin(), places.end()}), "does not fit its task");
  }
}

}  // namespace muster::test
