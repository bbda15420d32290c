#include <cmath>

#include <muster/testing.hpp>

#include "support/check.hpp"

namespace muster::test {

TEST_CASE("shift adds to floating values alone, and claims its samples") {
  TestKit kit({});
  const Payload model{
      .tensors = {tensor_of("a", DType::f32, {1}), tensor_of("b", DType::bf16, {1}), tensor_of("c", DType::i64, {1})}};
  const Payload result = kit.execute("{type: shift, add: 2, samples: 3}", "train", model);
  CHECK(values_of(result.at("a")) == Numbers{3});
  CHECK(values_of(result.at("b")) == Numbers{3});
  CHECK(values_of(result.at("c")) == Numbers{1});
  CHECK(result.samples == 3);
  CHECK(values_of(kit.execute("{type: shift, add: 2, send: diff}", "train", model).at("a")) == Numbers{2});
  kit.abort();
  CHECK(kit.execute("{type: shift, delay: 1h}", "train", model).tensors.empty());
}

TEST_CASE("clip scales the update, not the weights, and leaves a small one alone") {
  TestKit kit({});
  const Payload model = weights({10, 10});
  CHECK(values_of(kit.filter("{type: clip, norm: 2.5}", weights({13, 14}), model).at("w")) == Numbers{11.5, 12});
  CHECK(values_of(kit.filter("{type: clip, norm: 2.5}", to_difference(model, weights({13, 14})), model).at("w")) ==
        Numbers{1.5, 2});
  CHECK(values_of(kit.filter("{type: clip, norm: 5}", weights({13, 14}), model).at("w")) == Numbers{13, 14});
  CHECK_FAILS(kit.filter("{type: clip, norm: 5}", weights({std::nan(""), 0}), model), "cannot be clipped");
}

TEST_CASE("exclude withholds what matches, and fails on a pattern that matches nothing") {
  TestKit kit({});
  const Payload model{.tensors = {tensor_of("body.w", DType::f32, {1}), tensor_of("head.w", DType::f32, {2}),
                                  tensor_of("head.b", DType::f32, {3})}};
  const Payload result = kit.filter("{type: exclude, tensors: ['head.*']}", model, model);
  CHECK(result.tensors.size() == 1);
  CHECK(result.withheld == Names{"head.w", "head.b"});
  CHECK_FAILS(kit.filter("{type: exclude, tensors: [haed.w]}", model, model),
              "fits no tensor; did you mean \"head.w\"?");
  CHECK(kit.filter("{type: exclude, tensors: [haed.w], must_match: false}", model, model).tensors.size() == 3);
}

}  // namespace muster::test
