#include "site/release/side_reports.hpp"

#include "core/base/secrets.hpp"
#include "core/tensor/payload_codec.hpp"
#include "site/release/report_release.hpp"
#include "wire/routes.hpp"

namespace muster {

void screen_entries(Metadata& entries, const SitePolicy& policy, const Metadata& given) {
  if (has_secrets()) {
    for (const auto& [key, value] : std::exchange(entries, {})) {
      // What has come with the task is left as it is, or a server could try out guesses.
      const bool echoed = given.contains(key) && given.at(key) == value;
      entries[echoed ? key : without_secrets(key)] = echoed ? value : without_secrets_in(value);
    }
  }
  if (policy.share_points) return;
  std::erase_if(entries, [&](const auto& entry) {
    const auto echoed = given.find(entry.first);
    return !std::holds_alternative<bool>(entry.second) && (echoed == given.end() || echoed->second != entry.second);
  });
}

void SideReports::point(const TaskInfo& task, std::string_view name, double value, std::int64_t step) {
  if (!guard_.sharing().share_points || !policy_.share_metrics) return;
  proto::Report::Point point;
  point.set_site(site_);
  point.set_name(without_secrets(name).substr(0, 200));
  point.set_value(value);
  point.set_step(step);
  point.set_round(task.round);
  send(floor_.add(std::move(point)));
}

void SideReports::send(RowFloor::Points points) {
  proto::Report report;
  for (proto::Report::Point& point : points) {
    *report.add_points() = std::move(point);
    if (report.points_size() == 5000) channel_.report(std::exchange(report, {}));
  }
  if (!report.points().empty()) channel_.report(report);
}

void SideReports::line(std::string_view text) {
  if (!policy_.share_logs || !guard_.sharing().share_logs) return;
  proto::Report report;
  auto& line = *report.add_lines();
  line.set_site(site_);
  line.set_text(without_secrets(text).substr(0, 1000));
  channel_.report(report);
}

void SideReports::answer(proto::Report& report, const proto::SideMessage& question, Metadata own,
                         const std::function<Metadata()>& ask) const {
  auto& answer = *report.add_answers();
  answer.set_message(question.id());
  answer.set_site(site_);
  try {
    // An answer to a plugin's own topic can hold anything, and passes no filter.
    if (question.topic() != topic::get_stats) {
      if (const Demand demand = guard_.demand(); demand.any()) demand.refuse("the answer to a side message");
      if (!policy_.share_points) throw PolicyRefusal("the site answers no side message (policy.share_points)");
    }
    Metadata told = ask();
    screen_entries(told, guard_.sharing());
    own.merge(told);
    *answer.mutable_body() = encode_entries(own);
  } catch (...) {
    answer.set_error(cause_without_data());
  }
}

}  // namespace muster
