#include "site/release/privacy_ledger.hpp"

#include <cmath>

#include <nlohmann/json.hpp>

#include <muster/privacy.hpp>
#include <muster/safetensors.hpp>

#include "core/base/digest.hpp"
#include "core/tensor/payload_codec.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

/// Format 2 adds an account's `records`. A ledger keeps format 1 until it has any, since release 1 would drop them.
constexpr int ledger_format = 2;

struct Account {
  double mu_squared = 0;
  std::uint64_t releases = 0;
  /// Of a job: the round that it last released in, and the files of that round's results, by task.
  std::string round;
  std::map<std::string, std::string> results;
  /// The noise itself is kept, and not its cost, so that a better accountant can read the same ledger.
  std::vector<RecordNoise> records;

  void add(const PrivacyLedger::Charge& charge) {
    if (charge.noise) mu_squared += charge.noise->mu * charge.noise->mu;
    for (const RecordNoise& noise : charge.records) {
      const auto same = std::ranges::find_if(records, [&](const RecordNoise& one) {
        return one.rate == noise.rate && one.multiplier == noise.multiplier;
      });
      if (same == records.end())
        records.push_back(noise);
      else
        same->steps += noise.steps;
    }
    ++releases;
  }

  double epsilon(double delta, bool by_record) const {
    if (!by_record) return gaussian_epsilon(std::sqrt(mu_squared), delta);
    // Without one record, a clipped update can point the other way, which is twice its clip away.
    std::vector<RecordNoise> all = records;
    if (mu_squared > 0) all.push_back({.multiplier = 1 / (2 * std::sqrt(mu_squared))});
    return record_epsilon(all, delta);
  }
};

void to_json(json& entry, const Account& account) {
  entry = {{"mu_squared", account.mu_squared},
           {"releases", account.releases},
           {"round", account.round},
           {"results", account.results}};
  for (const RecordNoise& noise : account.records)
    entry["records"].push_back({{"rate", noise.rate}, {"multiplier", noise.multiplier}, {"steps", noise.steps}});
}

void from_json(const json& entry, Account& account) {
  account = {entry.at("mu_squared"), entry.at("releases"), entry.at("round"), entry.at("results")};
  for (const json& noise : entry.value("records", json::array()))
    account.records.push_back({noise.at("rate"), noise.at("multiplier"), noise.at("steps")});
}

struct Book {
  int format = 1;
  std::map<std::string, Account> datasets;
  std::map<std::string, Account> jobs;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Book, format, datasets, jobs)  // NOLINT

double delta_of(const PrivacyLedger::Charge& charge) {
  return charge.noise ? charge.noise->delta : charge.records.at(0).delta;
}

Book read_book(Disk& disk, const fs::path& folder) {
  const fs::path file = folder / "ledger.json";
  if (!disk.exists(file)) return {};
  try {
    const json parsed = json::parse(disk.read(file).text());
    if (parsed.at("format") != 1 && parsed.at("format") != ledger_format)
      throw PolicyRefusal(
          fmt::format("the privacy ledger has format {}, and this Muster reads up to {}; upgrade Muster",
                      parsed["format"].dump(), ledger_format));
    return parsed.get<Book>();
  } catch (const json::exception&) {
    throw PolicyRefusal(
        "the privacy ledger, privacy/NAME/ledger.json in the site's workspace, is damaged; restore it from a backup");
  }
}

std::string key_of(const proto::Task& task) { return digest_of({task.key(), task.state()}); }

Tensor as_tensor(const char* name, Bytes bytes) {
  const auto size = static_cast<std::int64_t>(bytes.size());
  return {name, DType::u8, {size}, std::move(bytes)};
}

void spend(Book& book, const std::string& dataset, const PrivacyLedger::Charge& charge,
           proto::Spending::Dataset& report) {
  const auto budget = charge.budgets.find(dataset);
  const double delta = budget == charge.budgets.end() ? delta_of(charge) : budget->second.delta;
  const bool by_record = budget == charge.budgets.end() ? !charge.noise : budget->second.by_record;
  Account& account = book.datasets[dataset];
  const double before = account.epsilon(delta, by_record);
  account.add(charge);
  report.set_name(dataset);
  report.set_delta(delta);
  report.set_by_record(by_record);
  report.set_epsilon(account.epsilon(delta, by_record));
  if (budget == charge.budgets.end()) return;
  report.set_budget(budget->second.epsilon);
  if (report.epsilon() > budget->second.epsilon * budget_margin)
    throw PolicyRefusal(
        fmt::format("the privacy budget of the dataset \"{}\" would be exceeded: epsilon {:.4g} of {:g} is spent, and "
                    "one more release would make it {:.4g}",
                    dataset, before, budget->second.epsilon, report.epsilon()));
}

}  // namespace

void PrivacyLedger::charge(const proto::Task& task, const Charge& charge, Answer& answer) const {
  disk_.settle_folder(folder_);
  const std::shared_ptr<void> lock = disk_.lock(folder_);
  Book book = read_book(disk_, folder_);
  proto::Spending& spent = *answer.message.mutable_privacy();
  for (const std::string& dataset : charge.datasets) spend(book, dataset, charge, *spent.add_datasets());
  Account& job = book.jobs[job_];
  job.add(charge);
  if (!charge.records.empty()) book.format = ledger_format;
  spent.set_delta(delta_of(charge));
  spent.set_epsilon(job.mu_squared > 0 ? job.epsilon(spent.delta(), false) : HUGE_VAL);
  spent.set_releases(job.releases);
  const bool budgeted_by_record =
      std::ranges::any_of(spent.datasets(), [](const auto& one) { return one.by_record() && one.has_budget(); });
  if (budgeted_by_record || !job.records.empty()) {
    Account line = job;
    for (const auto& [name, earlier] : book.jobs) {
      if (std::ranges::count(charge.earlier_jobs, name) == 0) continue;
      line.mu_squared += earlier.mu_squared;
      std::ranges::copy(earlier.records, std::back_inserter(line.records));
    }
    spent.mutable_record()->set_epsilon(charge.has_bare_updates ? HUGE_VAL : line.epsilon(spent.delta(), true));
    spent.mutable_record()->set_delta(spent.delta());
    spent.mutable_record()->set_covers_all(budgeted_by_record);
  }

  if (const std::string round = fmt::format("{}-{}", task.controller(), task.round());
      std::exchange(job.round, round) != round)
    job.results.clear();
  const std::string& file = job.results[key_of(task)] = random_name();
  disk_.replace(results_ / file,
                encode_tensors({as_tensor("message", Bytes::copy_of(answer.message.SerializeAsString())),
                                as_tensor("facts", Bytes::copy_of(charge.facts.SerializeAsString())),
                                as_tensor("tensors", answer.tensors.joined())}));
  // The stored result counts only once the ledger names it.
  disk_.replace(folder_ / "ledger.json", json(book).dump(1) + "\n", 0600);
  for (const std::string& name : disk_.list(results_))
    if (std::ranges::none_of(job.results, [&](const auto& kept) { return kept.second == name; }))
      disk_.remove(results_ / name);
}

std::optional<std::pair<Answer, proto::ReleaseFacts>> PrivacyLedger::find(const proto::Task& task) const {
  if (!disk_.exists(results_)) return std::nullopt;
  const std::string file = read_book(disk_, folder_).jobs[job_].results[key_of(task)];
  if (file.empty() || !disk_.exists(results_ / file)) return std::nullopt;
  const Payload stored{.tensors = parse_safetensors(disk_.read(results_ / file))};
  Answer answer{.tensors = stored.at("tensors").bytes()};
  if (!answer.message.ParseFromString(stored.at("message").bytes().text())) return std::nullopt;
  proto::ReleaseFacts facts;
  if (const Tensor* kept = stored.find("facts"); kept == nullptr || !facts.ParseFromString(kept->bytes().text()))
    return std::nullopt;
  // The worker that charged it may have been killed before its ledger was on the disk.
  disk_.sync_folder(folder_);
  return std::pair(std::move(answer), std::move(facts));
}

void PrivacyLedger::require_at_least(const std::map<std::string, std::uint64_t>& releases) const {
  Book book = read_book(disk_, folder_);
  for (const auto& [job, count] : releases)
    if (book.jobs[job].releases < count)
      throw PolicyRefusal(
          "the site's audit log shows releases that its privacy ledger lacks, so what is spent is not known; restore "
          "privacy/NAME/ledger.json in the site's workspace from its latest backup");
}

double PrivacyLedger::epsilon_spent(const std::string& dataset, const Budget& budget,
                                    std::span<const RecordNoise> more) const {
  Account account = read_book(disk_, folder_).datasets[dataset];
  account.records.insert(account.records.end(), more.begin(), more.end());
  return account.epsilon(budget.delta, budget.by_record);
}

}  // namespace muster
