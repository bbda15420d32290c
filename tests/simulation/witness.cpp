#include "simulation/witness.hpp"

#include <nlohmann/json.hpp>

namespace muster::test {

void Witness::require(bool holds, const std::string& otherwise) {
  if (!holds && broken_.empty()) broken_ = otherwise;
}

void Witness::server_started(const JobArchive& archive) {
  ++server_start_;
  const proto::Checkpoint last = archive.latest().value_or(proto::Checkpoint());
  note(last.sequence());
  require(last.sequence() >= committed_, "a committed round was lost");
  require(last.sequence() != committed_ || committed_ == 0 || last.model().sha256() == committed_model_,
          "a committed round has another model");
  require(archive.attempts(0, attempts_).size() == attempts_, "the record of an attempt was lost");
  const JobArchive::Snapshot kept = archive.snapshot();
  require(kept.damage.empty(), kept.damage.empty() ? "" : kept.damage.front());
  // The last server may have committed a round and died before it could say so.
  if (last.sequence() > committed_) count_admitted();
  committed_ = last.sequence();
  committed_model_ = last.model().sha256();
}

void Witness::attempt_began() { admitted_.clear(); }

void Witness::received(const Origin& origin) {
  note(origin.round);
  require(origin.server_start == server_start_, "the answer to an earlier server's task was taken");
  require(!failed_.contains(origin), "the answer to a failed attempt's task was taken");
}

void Witness::admitted(const std::string& site, const TaskInfo& task, std::int64_t made_for) {
  note(site.back());
  require(made_for == task.round, "a result counted for another round than its own");
  require(!failed_.contains({server_start_, task.round, task.attempt}), "the result of a failed attempt counted");
  admitted_.emplace_back(site, task.round);
}

void Witness::count_admitted() {
  for (const auto& result : std::exchange(admitted_, {}))
    require(counted_.insert(result).second, "a result counted twice");
}

void Witness::recorded(const proto::RoundRecord& attempt, const proto::Checkpoint& last) {
  note(attempt.attempt());
  ++attempts_;
  for (const auto& site : attempt.sites())
    require(site.cause().empty() || site.cause() == "bad luck", site.name() + " failed: " + site.cause());
  if (attempt.ok())
    count_admitted();
  else
    failed_.insert({server_start_, attempt.round(), attempt.attempt()});
  require(last.sequence() == committed_ + (attempt.ok() ? 1 : 0), "an attempt did not commit just its own round");
  committed_ = last.sequence();
  committed_model_ = last.model().sha256();
}

void Witness::site_started(const std::string& site, const std::string& ledger) {
  const auto book = nlohmann::json::parse(ledger.empty() ? "{}" : ledger, nullptr, false);
  require(book.is_object(), "the ledger of " + site + " is damaged");
  if (!book.is_object()) return;
  const std::size_t charged = book.value(nlohmann::json::json_pointer("/datasets/rows/releases"), std::size_t{0});
  note(static_cast<std::int64_t>(charged));
  require(charged >= releases_[site].size(), "the ledger of " + site + " has forgotten a release");
}

}  // namespace muster::test
