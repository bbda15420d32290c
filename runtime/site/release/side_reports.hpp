#pragma once

#include <functional>
#include <string>

#include "client/channel.hpp"
#include "site/release/privacy_guard.hpp"
#include "site/release/row_floor.hpp"

namespace muster {

/// Takes out of free-form entries, such as a result's `meta`, what `share_points: false` holds back. A flag stays, and
/// so does an entry that only returns one of `given`.
void screen_entries(Metadata& entries, const SitePolicy& policy, const Metadata& given = {});

/// What one site's components tell the server beside their results, as far as its policy allows. Safe from any thread.
class SideReports {
 public:
  SideReports(const SitePolicy& policy, const PrivacyGuard& guard, RowFloor& floor, std::string site, Channel& channel)
      : policy_(policy), guard_(guard), floor_(floor), site_(std::move(site)), channel_(channel) {}

  void point(const TaskInfo& task, std::string_view name, double value, std::int64_t step);
  /// Sends the points that have waited to learn whether the task's result has enough rows.
  void send_waiting_points() { send(floor_.pass()); }
  void line(std::string_view text);
  /// Adds the site's answer to a question of the server's. `own` is what the runtime itself says, and `ask` gets what
  /// the components say.
  void answer(proto::Report& report, const proto::SideMessage& question, Metadata own,
              const std::function<Metadata()>& ask) const;

 private:
  void send(RowFloor::Points points);

  const SitePolicy& policy_;
  const PrivacyGuard& guard_;
  RowFloor& floor_;
  const std::string site_;
  Channel& channel_;
};

}  // namespace muster
