#include "steward/outflow.hpp"

#include <fmt/format.h>

#include <muster/record_privacy.hpp>

#include "site/approval/job_request.hpp"
#include "steward/audit_trail.hpp"

namespace muster::cli {
namespace {

std::string kind_of_result(const Json& record) {
  if (const std::string outcome = text_in(record, "outcome"); outcome != "ok")
    return outcome == "sat_out" ? "word that the site sits a task out" : "word that a task has failed, and why";
  const std::string release = text_in(record, "release");
  // Release 1 did not note what a result is.
  std::string what = release.empty() ? "a result of the task " + text_in(record, "task") : release;
  if (record.contains("epsilon") || record.contains("record_epsilon")) what += ", with noise";
  if (record.contains("masked")) what += ", under masks";
  return what;
}

std::string kind_of_report(const Json& record) {
  std::string what;
  for (const auto& [key, words] : {std::pair("points", "points of training curves"),
                                   {"lines", "lines of the job's log"},
                                   {"answers", "answers to the server's questions"}})
    if (record.contains(key)) what.append(what.empty() ? "" : " and ").append(words);
  return what.empty() ? "a report" : what;
}

std::string decision_in(const Json& record) {
  const std::string until = text_in(record, "until");
  const std::string reason = text_in(record, "reason");
  return fmt::format("It was {} at {}, with the digest {:.12}{}{}",
                     text_in(record, "action") == "approve" ? "approved" : "rejected", text_in(record, "time"),
                     text_in(record, "digest"), until.empty() ? "" : ", until " + until,
                     reason.empty() ? "." : ": " + reason);
}

}  // namespace

std::optional<Departure> Departure::of(const Json& record) {
  const std::string action = text_in(record, "action");
  const bool refuses = action == "job" && text_in(record, "outcome") == "refused";
  if (action != "result" && action != "report" && !refuses) return std::nullopt;
  return Departure{refuses              ? "word that the site takes no part, and why"
                   : action == "result" ? kind_of_result(record)
                                        : kind_of_report(record),
                   text_in(record, "datasets"), count_in(record, "bytes")};
}

const JobOutflow* Outflow::add(const Json& record) {
  const std::string id = text_in(record, "job");
  if (id.empty()) return nullptr;
  const std::string time = text_in(record, "time");
  const auto [place, is_new] = places_.try_emplace(id, jobs_.size());
  if (is_new) jobs_.push_back({.id = id, .since = time});
  JobOutflow& job = jobs_[place->second];
  const std::string action = text_in(record, "action");
  const std::string outcome = text_in(record, "outcome");
  if ((action == "job" || action == "request") && outcome == "received") {
    job.name = text_in(record, "name");
    job.submitter = text_in(record, "who");
    job.org = text_in(record, "org");
  }
  if (action == "request" && !job.decisions.empty())
    job.decisions.push_back(
        fmt::format("A retune changed it at {}, to the digest {:.12}.", time, text_in(record, "digest")));
  if (action == "approve" || action == "reject") job.decisions.push_back(decision_in(record));
  if (action == "job" && outcome == "received") {
    job.parent = text_in(record, "parent");
    job.ended_because = job.ended_at = "";
  }
  // A rejection is no end, since the owner or the submitter can take it back.
  const bool refuses =
      action == "job" && outcome == "refused" && !text_in(record, "reason").starts_with(rejection_words);
  if (action == "leave" || (refuses && job.ended_at.empty())) {
    job.ended_because = text_in(record, "reason");
    job.ended_at = time;
  }
  if (const Json epsilon = record.value("record_epsilon", Json()), delta = record.value("record_delta", Json());
      epsilon.is_number() && delta.is_number())
    job.record_privacy = fmt::format("Its noised results have cost one record epsilon {:.4g}. {}",
                                     epsilon.get<double>(), explain_record_privacy(epsilon, delta));
  const auto departure = Departure::of(record);
  if (!departure) return &job;
  auto total = std::ranges::find_if(job.totals, [&](const OutflowTotal& one) {
    return one.what == departure->what && one.datasets == departure->datasets;
  });
  if (total == job.totals.end())
    total = job.totals.insert(total, {.what = departure->what, .datasets = departure->datasets, .first = time});
  ++total->times;
  total->bytes += departure->bytes;
  total->rows = std::max(total->rows, count_in(record, "rows"));
  total->last = time;
  return &job;
}

}  // namespace muster::cli
