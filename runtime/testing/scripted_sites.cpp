#include "testing/scripted_sites.hpp"

#include <muster/text.hpp>

#include "broker/memory_message.hpp"
#include "core/tensor/payload_codec.hpp"
#include "core/tensor/sparse_rows.hpp"

namespace muster {
namespace {

/// Longer than a controller waits by default for a site that is lost.
constexpr Duration longest_attempt = std::chrono::days(2);

}  // namespace

ScriptedSites::ScriptedSites(const std::vector<ScriptedSite>& sites, Instant& clock)
    : roster(
          "", {}, std::chrono::years(10), {}, [] {}, [&clock] { return clock; }),
      broker("test", roster, std::filesystem::temp_directory_path(), {}, {}),
      sites_(sites),
      clock_(clock) {
  for (const ScriptedSite& site : sites_) broker.invite(site.name);
}

void ScriptedSites::begin_attempt() {
  give_up_at_ = clock_ + longest_attempt;
  for (const ScriptedSite& site : sites_) {
    send_heartbeat(roster, site.name);
    if (!site.lost) continue;
    roster.expel(site.name, "is lost");
    at_work_.erase(site.name);
  }
}

void ScriptedSites::wait_until(Instant deadline) {
  bool answered = false;
  for (const ScriptedSite& site : sites_) answered = step(site) || answered;
  if (answered) return;
  for (const auto& [site, work] : at_work_) deadline = std::min(deadline, work.due);
  clock_ = std::max(clock_, deadline);
  if (clock_ < give_up_at_) return;
  std::vector<std::string> awaited;
  for (const SiteActivity& activity : broker.activity()) awaited.push_back(activity.site);
  throw Error(fmt::format("the controller has waited two days{}; give its task a timeout or a min_responses",
                          awaited.empty() ? "" : " for " + list_names(awaited)));
}

bool ScriptedSites::step(const ScriptedSite& site) {
  if (site.lost) return false;
  auto work = at_work_.find(site.name);
  // The server has aborted the task.
  if (work != at_work_.end() && !broker.is_open(work->second.task.assignment()))
    at_work_.erase(std::exchange(work, at_work_.end()));
  if (work == at_work_.end()) {
    auto fetched = fetch(site);
    if (!fetched) return false;
    work = at_work_.emplace(site.name, std::move(*fetched)).first;
  }
  if (work->second.due > clock_) return false;
  answer(site, at_work_.extract(work).mapped());
  return true;
}

std::optional<ScriptedSites::Work> ScriptedSites::fetch(const ScriptedSite& site) {
  const Outgoing message = broker.fetch(site.name, {}, MemoryMessage().incoming(), {});
  proto::FetchReply reply;
  if (!reply.ParseFromString(message.control) || !reply.has_task()) return std::nullopt;
  return Work{reply.task(), message.blob.joined(), site.silent ? Instant::max() : clock_ + site.delay};
}

void ScriptedSites::answer(const ScriptedSite& site, const Work& work) {
  const proto::Task& task = work.task;
  proto::Result message;
  message.set_assignment(task.assignment());
  message.set_round(task.round());
  message.set_site(site.name);
  message.add_contributors(site.name);
  Blob tensors;
  try {
    const Payload data = decode_payload(task.head(), work.tensors);
    const TaskInfo info{task.name(), task.controller(), task.round(), task.rounds(), task.step(), task.attempt()};
    const Payload result = to_dense(data, site.answer ? site.answer(info, data) : data);
    *message.mutable_head() = encode_head(result);
    tensors = encode_tensors(result.tensors);
  } catch (const std::exception& error) {
    message.set_status(static_cast<std::uint32_t>(Status::execution_exception));
    message.set_cause(error.what());
  }
  message.set_size(tensors.size());
  broker.receive(site.name, message, MemoryMessage(tensors).incoming());
}

}  // namespace muster
