// Checks that take minutes, for `./dev soak`.

#include "support/chaos.hpp"
#include "support/check.hpp"

namespace muster::test {
namespace {

namespace fs = std::filesystem;

struct Footprint {
  explicit Footprint(int process)
      : memory_kb(process_status(process, "VmRSS")),
        threads(process_status(process, "Threads")),
        descriptors(std::distance(fs::directory_iterator(fmt::format("/proc/{}/fd", process)), {})) {
    for (const auto& entry : fs::directory_iterator(fmt::format("/proc/{}/fd", process))) {
      std::error_code gone;
      if (fs::read_symlink(entry.path(), gone).parent_path().filename() == "spool")
        spool_bytes += fs::file_size(entry.path());
    }
  }
  long memory_kb;
  long threads;
  long descriptors;
  std::size_t spool_bytes = 0;
};

}  // namespace

TEST_CASE("500 kills leave the model of an undisturbed run") {
  Federation federation({.sites = 3});
  const auto [disturbed, calm] = run_with_kills(federation, 3, 500, 2);
  CHECK((disturbed.model_bytes() == calm.model_bytes()));
  fmt::print("500 kills: {} rounds in {} attempts\n", disturbed.summary["rounds"].dump(), disturbed.rounds.size());
}

TEST_CASE("over 5,000 small rounds, memory, threads, descriptors and the spool stay flat") {
  Federation federation({.sites = 4});
  const std::string id = federation.submit(federation.job(simple_job("type: shift", 4, 1'000'000, 10'000)));
  const auto measure_at = [&](int round) {
    while (federation.status(id)["round"] < round) {
      const int now = federation.status(id)["round"];
      federation.await(id, "rounds go on", [&](const Json& job) { return job["round"] > now + 20; });
    }
    const int agent = federation.process("site-1").id();
    return std::vector{Footprint(federation.process("server").id()), Footprint(agent),
                       Footprint(children_of(agent).at(0))};
  };
  // The margin on memory allows for SQLite's page cache, which fills slowly up to its limit of 2 MB.
  const auto before = measure_at(5000);
  const auto after = measure_at(10'000);
  for (std::size_t i = 0; i < before.size(); ++i) {
    fmt::print("{}: {} to {} kB, {} to {} threads, {} to {} descriptors, {} to {} spooled bytes\n",
               Names{"server", "agent", "worker"}[i], before[i].memory_kb, after[i].memory_kb, before[i].threads,
               after[i].threads, before[i].descriptors, after[i].descriptors, before[i].spool_bytes,
               after[i].spool_bytes);
    CHECK(after[i].memory_kb <= before[i].memory_kb + 1500);
    // One of each may be open for a moment as it is counted.
    CHECK(after[i].threads <= before[i].threads + 1);
    CHECK(after[i].descriptors <= before[i].descriptors + 1);
    CHECK(after[i].spool_bytes == before[i].spool_bytes);
  }
}

TEST_CASE("one tensor of 4.5 GiB makes a round trip bit for bit") {
  constexpr std::size_t values = (std::size_t{9} << 29U) / 4;
  Federation federation({.sites = 1});
  const std::string id = federation.submit(federation.job(simple_job("type: probe.faulty", 1)),
                                           {fmt::format("model={{type: probe.ramp, values: {}}}", values)});
  REQUIRE(federation.admin({"job", "wait", id}).code == 0);
  federation.kill("site-1");
  const Tensor tensor = federation.download(id).model().at("t0");
  REQUIRE(tensor.size() == values);
  std::size_t wrong = 0;
  Numbers block(values / 4096);
  for (std::size_t first = 0; first < values; first += block.size()) {
    tensor.read(first, block);
    for (std::size_t i = 0; i < block.size(); ++i)
      wrong += block[i] == static_cast<double>(((first + i) % 9'999'991) + 1) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

}  // namespace muster::test
