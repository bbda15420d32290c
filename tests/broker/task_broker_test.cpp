#include <atomic>
#include <thread>

#include "support/check.hpp"
#include "support/memory_message.hpp"

namespace muster::test {
namespace {

/// A broker for the sites a and b, which dial it, and c and d, which lie below an edge.
struct Brokered {
  Brokered() {
    for (const char* site : {"c", "d"}) roster.place(site, "edge");
    for (const char* site : {"a", "b", "c", "d"}) broker.invite(site);
    broker.attend("edge", {"c", "d"});
  }

  std::uint64_t post(const std::string& site, int round, const std::shared_ptr<std::size_t>& places = nullptr) {
    const auto task = std::make_shared<PostedTask>(PostedTask{.info = {.round = round}, .data = weights({1})});
    task->encode(encoder, "job", "server", {}, task->data.tensors);
    return broker.post({.site = site, .agent = site, .task = task, .places = places});
  }

  Arrival await_arrival() {
    for (const Instant end = Clock::now() + std::chrono::minutes(1); Clock::now() < end; broker.await_news(end, {}))
      if (auto arrival = broker.take()) return std::move(*arrival);
    throw Error("no result has arrived");
  }

  /// A thread that answers each of the site's tasks, and counts the answers that are taken.
  std::jthread work_as(const std::string& site) {
    return std::jthread([this, site](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        const Fetched fetched = fetch_from(broker, site, Duration(1000), stop);
        try {
          if (fetched.reply.has_task()) taken += deliver_to(broker, echo(fetched)) ? 1 : 0;
        } catch (const NetworkError& cut) {
          CHECK_HAS(cut.what(), "a newer connection has taken over the upload");
        }
      }
    });
  }

  Roster roster{"", {}, std::chrono::minutes(1), {}, [] {}};
  TaskBroker broker{"job", roster, std::filesystem::temp_directory_path(), {}, {}};
  TensorEncoder encoder;
  std::atomic<int> taken = 0;
};

}  // namespace

TEST_CASE_FIXTURE(Brokered, "of two connections of one site that race with the same answer, one counts") {
  {
    const std::array workers{work_as("a"), work_as("a")};
    for (int round = 1; round <= 300; ++round) {
      const std::uint64_t id = post("a", round);
      REQUIRE(await_arrival().assignment.id == id);
    }
  }
  CHECK(taken == 300);
  CHECK_FALSE(broker.take().has_value());
}

TEST_CASE_FIXTURE(Brokered, "of two sites that race for one place, one gets it") {
  {
    const std::array workers{work_as("a"), work_as("b")};
    for (int round = 1; round <= 300; ++round) {
      const auto places = std::make_shared<std::size_t>(1);
      for (const char* site : {"a", "b"}) post(site, round, places);
      REQUIRE(await_arrival().message.round() == round);
    }
  }
  CHECK(taken == 300);
}

TEST_CASE_FIXTURE(Brokered, "an answer that races with its withdrawal either arrives or is refused") {
  int arrived = 0;
  {
    const std::jthread worker = work_as("a");
    for (int round = 1; round <= 300; ++round) {
      const std::uint64_t id = post("a", round);
      std::this_thread::yield();
      broker.withdraw(id);
      const bool open = broker.is_open(id);
      REQUIRE(broker.take().has_value() == open);
      arrived += open ? 1 : 0;
    }
  }
  CHECK(taken == arrived);
}

TEST_CASE_FIXTURE(Brokered, "an edge that is waiting gets all assignments of one task in one message") {
  for (int round = 1; round <= 100; ++round) {
    proto::RelayedAssignments reply;
    std::jthread edge([&] {
      proto::AssignmentsRequest request;
      request.mutable_fetch()->set_hold_ms(20'000);
      CHECK(reply.ParseFromString(broker.assignments("edge", request, MemoryMessage().incoming(), {}).control));
    });
    const auto task = std::make_shared<PostedTask>(PostedTask{.info = {.round = round}});
    {
      const TaskBroker::Posting posting(broker);
      for (const char* site : {"c", "d"}) {
        broker.post({.site = site, .agent = site, .task = task});
        std::this_thread::yield();
      }
    }
    edge.join();
    REQUIRE(reply.assignments_size() == 2);
    for (const proto::Task& assigned : reply.assignments()) broker.withdraw(assigned.assignment());
  }
}

}  // namespace muster::test
