#include "broker/task_board.hpp"

#include "core/base/file.hpp"
#include "core/base/spool.hpp"
#include "unit/property.hpp"

namespace muster::test {
namespace {

Assignment offer(const std::string& site, std::shared_ptr<std::size_t> places = nullptr, bool collect_late = false) {
  return {.site = site,
          .agent = site,
          .task = std::make_shared<PostedTask>(PostedTask{.info = {.round = 3}, .collect_late = collect_late}),
          .places = std::move(places)};
}

proto::Result result_for(std::uint64_t id, const std::string& site, int round = 3) {
  proto::Result result;
  result.set_assignment(id);
  result.set_site(site);
  result.add_contributors(site);
  result.set_round(round);
  return result;
}

}  // namespace

TEST_CASE("a site gets the same task until it answers, and then the next") {
  TaskBoard board(100);
  const auto first = board.post(offer("a"));
  const auto second = board.post(offer("a"));
  CHECK(board.fetch("b") == nullptr);
  CHECK(board.fetch("a")->id == first);
  CHECK(board.fetch("a")->id == first);
  board.answer(first);
  CHECK(board.fetch("a")->id == second);
}

TEST_CASE("a result counts only from its own site, for its own round, and once") {
  TaskBoard board(100);
  const auto id = board.post(offer("a"));
  CHECK_HAS(board.objection("a", result_for(id, "a")).text, "was not given to a");
  board.fetch("a");
  CHECK_HAS(board.objection("b", result_for(id, "a")).text, "was not given to b");
  CHECK_HAS(board.objection("a", result_for(id, "a", 2)).text, "stale: it is for round 2");
  proto::Result padded = result_for(id, "a");
  padded.add_contributors("b");
  CHECK_HAS(board.objection("a", padded).text, "only contributor");
  CHECK(board.objection("a", result_for(id, "a")).text.empty());
  board.answer(id);
  CHECK_HAS(board.objection("a", result_for(id, "a")).text, "repeats");
}

TEST_CASE("a withdrawn task is stale, unless it collects late results") {
  TaskBoard board(100);
  const auto plain = board.post(offer("a"));
  const auto patient = board.post(offer("b", nullptr, true));
  const auto unseen = board.post(offer("c"));
  board.fetch("a");
  board.fetch("b");
  CHECK(board.withdraw(plain).has_value());
  CHECK_FALSE(board.withdraw(patient).has_value());
  CHECK_FALSE(board.withdraw(unseen).has_value());
  CHECK_HAS(board.objection("a", result_for(plain, "a")).text, "stale");
  CHECK(board.objection("b", result_for(patient, "b")).text.empty());
  CHECK_FALSE(board.has_work("c"));
}

TEST_CASE("a site that stays away owes one late result, however many tasks its edge has fetched for it") {
  TaskBoard board(100);
  std::vector<std::uint64_t> ids;
  for (int round = 0; round < 50; ++round) {
    board.hand_over(ids.emplace_back(board.post(offer("a", nullptr, true))));
    board.withdraw(ids.back());
  }
  CHECK(board.open_for("a") == std::vector{ids.front()});
}

TEST_CASE("the first site to fetch an exclusive task takes it from the rest") {
  TaskBoard board(100);
  const auto places = std::make_shared<std::size_t>(1);
  board.post(offer("a", places));
  board.post(offer("b", places));
  CHECK(board.fetch("b") != nullptr);
  CHECK(board.fetch("a") == nullptr);
  board.post(offer("c", places));
  CHECK(board.fetch("c") == nullptr);
  CHECK(board.take_turned_away() == 2);
}

TEST_CASE("a task's key follows its work, and not the attempt or the server") {
  const auto key = [](const TaskInfo& info, const Payload& data, const std::string& server) {
    TensorEncoder encoder;
    PostedTask task{.info = info, .data = data};
    task.encode(encoder, "job", server, {}, data.tensors);
    return task.message.key();
  };
  const std::string plain = key({"train", 0, 1, 9, 0, 1}, weights({1}), "one");
  CHECK(key({"train", 0, 1, 9, 0, 2}, weights({1}), "two") == plain);
  CHECK(key({"train", 0, 2, 9, 0, 1}, weights({1}), "one") != plain);
  CHECK(key({"train", 0, 1, 9, 1, 1}, weights({1}), "one") != plain);
  CHECK(key({"train", 0, 1, 9, 0, 1}, weights({2}), "one") != plain);
}

TEST_CASE("a task with more metadata than a message can hold is refused before it is posted") {
  TensorEncoder encoder;
  PostedTask task{.data = {.meta = {{"novel", std::string(std::size_t{5} << 20U, 'x')}}}};
  CHECK_FAILS(task.encode(encoder, "job", "server", {}, {}), "put large data into tensors");
}

TEST_CASE("spooled results never disturb one another, in memory or in the file") {
  const TemporaryFolder folder;
  check_property(
      [&] {
        Spool spool(folder.path());
        std::vector<std::pair<Bytes, std::string>> held;
        for (char fill = 'a'; fill < 'm'; ++fill) {
          const std::string contents(pick(0, 1) == 0 ? pick(1, 9) : Spool::largest_result_in_memory + pick(1, 9), fill);
          held.emplace_back(spool.room_for_result(contents.size()), contents);
          held.back().first.write(0, std::as_bytes(std::span(contents)));
          RC_ASSERT(held.back().first.in_memory() == (contents.size() < 10));
          if (pick(0, 1) == 0) held.erase(held.begin() + pick(0, static_cast<int>(held.size()) - 1));
        }
        for (const auto& [bytes, contents] : held) RC_ASSERT((bytes.text() == contents));
      },
      10);
  CHECK(std::filesystem::is_empty(folder.path()));
}

TEST_CASE("small results go to the file once their total is reached") {
  const TemporaryFolder folder;
  Spool spool(folder.path());
  std::vector<Bytes> held;
  while (held.size() < Spool::total_in_memory / Spool::largest_result_in_memory)
    held.push_back(spool.room_for_result(Spool::largest_result_in_memory));
  CHECK(held.back().in_memory());
  CHECK_FALSE(spool.room_for_result(1).in_memory());
  held.pop_back();
  CHECK(spool.room_for_result(1).in_memory());
}

}  // namespace muster::test
