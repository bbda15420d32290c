// The GPU's kernels and all that drives them, run on the host. Only `./dev gpu-check` shows that they run on a GPU.

#include "support/check.hpp"
#include "trees/host_device.hpp"
#include "trees/made_up_rows.hpp"

namespace muster::test {

TEST_CASE("the GPU's kernels give the CPU's trees, metrics and predictions, bit for bit") {
  for (const Case& kind : cases_for_devices()) {
    CAPTURE(kind.name);
    const boosting::RowsSetup setup = made_up_rows(kind, 1).setup;
    const std::string expected = grow_on(*boosting::rows_on_cpu(setup), setup, kind);
    const std::size_t of_trees = expected.size() - (kind.rows * kind.loss.outputs * sizeof(float));
    CHECK((kind.rows == 1 || of_trees > 5 * sizeof(boosting::Node) * kind.rounds));
    CHECK((grow_on(*boosting::gpu::rows_on(HostDevice(), setup), setup, kind) == expected));
  }
}

TEST_CASE("threads change no bit") {
  const Case kind{"many rows", {boosting::Loss::softmax, 3}, boosting::RowMetric::class_logloss, 150'001, 5};
  std::vector<std::string> grown;
  for (const int threads : {1, 4}) {
    const boosting::RowsSetup setup = made_up_rows(kind, threads).setup;
    grown.push_back(grow_on(*boosting::rows_on_cpu(setup), setup, kind));
  }
  CHECK((grown[0] == grown[1]));
}

TEST_CASE("rows that are only scored follow whole trees on either device, and there may be none") {
  const boosting::Tree stump{{.left = 1, .feature = 1, .bin = 0, .missing_left = 1}, {.value = 1}, {.value = 2}};
  for (const std::vector<float>& values : {std::vector<float>{0, 5, NAN}, {}}) {
    const boosting::RowsSetup setup{boosting::bin_values({values, values}, {{9}, {3, 9}}, 1),
                                    std::vector<float>(values.size()), std::vector<float>(values.size(), 1)};
    for (const auto& rows : {boosting::rows_on_cpu(setup), boosting::gpu::rows_on(HostDevice(), setup)}) {
      rows->start_from(std::vector<float>{10});
      rows->add({&stump, 1});
      rows->predict();
      CHECK(std::ranges::equal(rows->predictions(), values.empty() ? values : std::vector<float>{11, 12, 11}));
      CHECK(rows->sum_of(boosting::RowMetric::absolute_error) == (values.empty() ? 0 : 34));
    }
  }
}

TEST_CASE("rows that do not fit the GPU are refused, with what they need and what to do") {
  const boosting::RowsSetup setup = made_up_rows(cases_for_devices().front(), 1).setup;
  CHECK_THROWS_WITH_AS(boosting::gpu::rows_on(HostDevice{.room = 30'000'000}, setup),
                       doctest::Contains("needs 36 MB of the GPU's memory, and 30 MB are free; free some, or set"),
                       boosting::DeviceError);
}

}  // namespace muster::test
