// Tests the plugin's components with no server. The argument is the plugin's file.

#include <cmath>
#include <iostream>

#include <muster/files.hpp>
#include <muster/testing.hpp>

namespace {

int failures = 0;

void expect(bool passed, const char* what) {
  std::cout << (passed ? "passed: " : "FAILED: ") << what << '\n';
  if (!passed) ++failures;
}

std::vector<float> values_of(const muster::Payload& payload) {
  const auto values = payload.at("table").values<float>();
  return {values.begin(), values.end()};
}

muster::TestKit::Setup site_with_key(const char* plugin, const std::string& key) {
  return {.plugins = {plugin},
          .datasets = "{payments: {format: csv, label: verdict, train: payments.csv}}",
          .data = "{classes: [sound, fraud]}",
          .components = "{fraud.round: {key: " + key + "}}",
          .min_count = 2};
}

const muster::Payload& model() {
  static const muster::Payload zeros{.tensors = {muster::Tensor::zeros("table", muster::DType::f32, {10, 2})}};
  return zeros;
}

void test_executor(const char* plugin) {
  muster::save_file("payments.csv",
                    muster::Bytes::copy_of("merchant,amount,verdict\n"
                                           "7,50,fraud\n7,50,fraud\n2,50,sound\n2,50,sound\n4,50,fraud\n"));
  const std::string entry = "{type: fraud.merchants, dataset: payments}";
  muster::TestKit kit(site_with_key(plugin, "0123456789abcdef"));
  const auto executor = kit.make<muster::Executor>(entry);
  const muster::Payload first = kit.execute(*executor, "train", model());
  expect(first.rows.at("table") == std::vector<std::int64_t>{2, 7}, "a merchant below the site's floor is not sent");
  expect(values_of(first)[0] < 0 && values_of(first)[2] > 0, "fraud raises a merchant's risk, and no fraud lowers it");
  expect(kit.reports().progress.back() == 1 && kit.reports().stats.at("merchants") == muster::Value(std::int64_t{2}),
         "it reports its progress and its merchants");

  kit.set_round(2, 2);
  kit.abort_task();
  kit.execute(*executor, "train", model());
  const muster::Payload second = kit.execute(*executor, "train", model());
  expect(values_of(second)[2] < values_of(first)[2], "its saved state makes the second round's steps smaller");

  muster::TestKit crashed(site_with_key(plugin, "0123456789abcdef"));
  crashed.execute(entry, "train", model());
  crashed.restart();
  expect(values_of(crashed.execute(entry, "train", model())) == values_of(second),
         "neither a restart nor an aborted task changes the result");
}

void test_filter(const char* plugin) {
  muster::Payload update;
  muster::add_rows(
      update,
      muster::Tensor("table", muster::DType::f32, {1, 1000}, muster::Tensor::of("", std::vector(1000, 0.3F)).bytes()),
      {3});
  const auto rounded = [&](const std::string& key) {
    return muster::TestKit(site_with_key(plugin, key)).filter("{type: fraud.round, step: 1}", update, model());
  };
  const muster::Payload result = rounded("0123456789abcdef");
  const auto ones = std::ranges::count(values_of(result), 1);
  expect(result.rows == update.rows, "a sparse update stays sparse");
  expect(ones + std::ranges::count(values_of(result), 0) == 1000 && std::abs(ones - 300) < 60,
         "it is right on average");
  expect(values_of(result) == values_of(rounded("0123456789abcdef")), "the same key gives the same bytes");
  expect(values_of(result) != values_of(rounded("fedcba9876543210")), "another key gives others");
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) return 2;
  test_executor(arguments[1]);
  test_filter(arguments[1]);
  return failures == 0 ? 0 : 1;
}
