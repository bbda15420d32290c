#include <muster/testing.hpp>

#include "core/tensor/payload_codec.hpp"
#include "core/tensor/sparse_rows.hpp"
#include "support/samples.hpp"
#include "unit/property.hpp"

namespace muster::test {
namespace {

std::string bytes_of(const Payload& payload) { return std::string(encode_tensors(payload.tensors).joined().text()); }

Tensor drawn_table(DType dtype, const Shape& shape) {
  Tensor table = Tensor::allocate("table", dtype, shape);
  std::vector<double> values(table.size());
  for (double& value : values) value = pick(-1000, 1000) / 77.0;
  table.write(0, values);
  return table;
}

}  // namespace

TEST_CASE("a sparse update is its dense form, on the wire, in arithmetic and through clip") {
  TestKit kit({});
  check_property([&] {
    const auto dtype = static_cast<DType>(pick(0, 3));
    const std::int64_t count = pick(1, 40);
    const std::int64_t width = pick(1, 5);
    const Payload model{.tensors = {drawn_table(dtype, {count, width}), Tensor::of<float>("bias", {1})}};
    Rows rows = *rc::gen::unique<Rows>(pick(0, static_cast<int>(count / 2)),
                                       rc::gen::resize(100, rc::gen::inRange<std::int64_t>(0, count)));
    const Tensor changes = drawn_table(dtype, {std::ssize(rows), width});

    Payload dense{.kind = PayloadKind::weight_diff,
                  .tensors = {Tensor::zeros("table", dtype, {count, width}), Tensor::of<float>("bias", {0.5})}};
    const Numbers values = values_of(changes);
    for (std::size_t i = 0; i < rows.size(); ++i)
      dense.tensors[0].write(rows[i] * width, std::span(values).subspan(i * width, width));
    Payload sparse;
    add_rows(sparse, changes, rows);
    sparse.tensors.push_back(dense.tensors[1]);

    RC_ASSERT(bytes_of(to_difference(model, sparse)) == bytes_of(dense));
    RC_ASSERT(bytes_of(apply_update(model, sparse)) == bytes_of(apply_update(model, dense)));
    RC_ASSERT(bytes_of(to_dense(model, to_sparse(dense))) == bytes_of(dense));
    const Payload clipped = kit.filter("{type: clip, norm: 0.3}", sparse, model);
    RC_ASSERT(clipped.rows == sparse.rows);
    RC_ASSERT(bytes_of(to_dense(model, clipped)) == bytes_of(kit.filter("{type: clip, norm: 0.3}", dense, model)));

    proto::PayloadHead head;
    pack_rows(model, sparse, *head.mutable_packed());
    const Tensor arrived = decode_payload(head, encode_tensors(sparse.tensors).joined()).at("table");
    const std::size_t first = pick(0, static_cast<int>(arrived.bytes().size()) - 1);
    const std::size_t size = pick(0, static_cast<int>(arrived.bytes().size() - first));
    std::vector<std::byte> scratch;
    RC_ASSERT(std::ranges::equal(arrived.bytes().read(first, size, scratch),
                                 dense.tensors[0].bytes().view().subspan(first, size)));
  });
}

TEST_CASE("rows that do not fit the model are refused, and no message has a row's number") {
  const Payload model{.tensors = {Tensor::zeros("table", DType::f32, {10, 2})}};
  const auto check = [&](const char* name, const Shape& shape, const Rows& rows, DType dtype = DType::f32) {
    Payload result;
    add_rows(result, Tensor::zeros(name, dtype, shape), rows);
    check_rows(model, result);
  };
  CHECK_THROWS_WITH(check("table", {2, 2}, {3, 3}), doctest::Contains("each only once"));
  CHECK_THROWS_WITH(check("table", {1, 2}, {4711}), "tensor \"table\" has a row outside the model's 10");
  CHECK_THROWS_WITH(check("table", {1, 2}, {-1}), doctest::Contains("outside"));
  CHECK_THROWS_WITH(check("table", {1, 3}, {1}), doctest::Contains("has shape [1, 3]"));
  CHECK_THROWS_WITH(check("table", {2, 2}, {1}), doctest::Contains("not that of 1 rows"));
  CHECK_THROWS_WITH(check("tabel", {1, 2}, {1}), doctest::Contains("not in the model"));
  CHECK_THROWS_WITH(check("table", {1, 2}, {1}, DType::i64), doctest::Contains("floating"));
}

}  // namespace muster::test
