#include "site/release/report_release.hpp"

#include <filesystem>

#include "client/channel.hpp"
#include "core/base/deadline.hpp"
#include "core/base/digest.hpp"
#include "core/base/secrets.hpp"
#include "site/release/leave_mark.hpp"
#include "wire/routes.hpp"

namespace muster {

std::string cause_without_data() {
  try {
    throw;
  } catch (const std::filesystem::filesystem_error& error) {
    // Its message has the file's name, which can be a patient's.
    return "a file cannot be used: " + error.code().message();
  } catch (...) {
    return current_error();
  }
}

proto::Report leave_for_error(const std::string& site) {
  try {
    throw;
  } catch (const PolicyRefusal& refusal) {
    return leave_report(site, refusal.what(), true);
  } catch (...) {
    return leave_report(site, cause_without_data());
  }
}

void hide_secrets(proto::Report& report) {
  if (!has_secrets()) return;
  for (auto& leave : *report.mutable_leaves()) leave.set_cause(without_secrets(leave.cause()));
  for (auto& answer : *report.mutable_answers()) {
    for (auto& entry : *answer.mutable_body()) {
      entry.set_key(without_secrets(entry.key()));
      if (entry.has_text()) entry.set_text(without_secrets(entry.text()));
    }
  }
}

bool ReportRelease::clear(proto::Report& report, const std::string& sender) const {
  report.set_job(job_);
  const auto shared = [this](const std::string& cause) {
    return policy_ ? policy_->shared(cause) : "its site.yml cannot be read; the site's own log says why";
  };
  for (auto& leave : *report.mutable_leaves())
    if (!leave.by_policy()) leave.set_cause(shared(leave.cause()));
  for (auto& answer : *report.mutable_answers())
    if (!answer.error().empty()) answer.set_error(shared(answer.error()));
  if (audit_ != nullptr && report.leaves().empty() && LeaveMark(audit_->folder(), job_).cause()) return false;
  if (audit_ == nullptr ||
      (report.leaves().empty() && report.answers().empty() && report.points().empty() && report.lines().empty()))
    return true;
  const std::string bytes = report.SerializeAsString();
  Metadata details{{"job", job_}, {"bytes", std::ssize(bytes)}, {"sha256", sha256(bytes)}};
  for (const auto& [key, count] :
       {std::pair("points", report.points_size()), {"lines", report.lines_size()}, {"answers", report.answers_size()}})
    if (count > 0) details[key] = count;
  const bool refuses = !report.leaves().empty();
  if (refuses) details["reason"] = report.leaves(0).cause();
  try {
    audit_->record(sender, refuses ? "job" : "report", refuses ? "refused" : "ok", details);
    return true;
  } catch (const Error& error) {
    log_.error("{}", error.what());
    return refuses;
  }
}

void ReportRelease::send(Client& client, proto::Report report, std::optional<Duration> retry,
                         const std::stop_token& stop) const {
  if (!clear(report, client.kit().identity.name)) return;
  // A worker's last points come after the stop, and get a moment of their own.
  const Deadline moment(stop, std::chrono::seconds(1));
  for (Backoff backoff(log_, retry.value_or(Duration())); !retry || !stop.stop_requested();) {
    try {
      client.call(route::report, {report.SerializeAsString()}, moment.token());
      return;
    } catch (const Error& error) {
      if (!retry) return;
      backoff.failed(error.what(), stop);
    }
  }
}

}  // namespace muster
