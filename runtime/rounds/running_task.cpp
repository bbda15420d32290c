#include "rounds/running_task.hpp"

#include <random>

#include <muster/text.hpp>

#include "secure/protocol.hpp"

namespace muster {

void OpenRound::RunningTask::take(Result result) {
  assignments_.erase(result.site);
  if (!task_.on_result) return dispatch_->take(std::move(result));
  // The dispatch has it first, so that it counts even if the callback cancels the task.
  dispatch_->take(result);
  task_.on_result(result);
}

void OpenRound::RunningTask::advance() {
  if (std::exchange(advancing_, true)) return;
  {
    const TaskBroker::Posting posting(round_.host_.broker);
    dispatch_->advance(Clock::now());
  }
  advancing_ = false;
  shared_.clear();
  announce_end();
}

void OpenRound::RunningTask::announce_end() {
  if (dispatch_->ended() && !std::exchange(announced_, true) && task_.on_done) task_.on_done(dispatch_->outcome());
}

bool OpenRound::RunningTask::done() {
  round_.pump(false);
  return dispatch_->ended();
}

Outcome& OpenRound::RunningTask::wait() {
  while (!dispatch_->ended()) round_.pump(true);
  return dispatch_->outcome();
}

void OpenRound::RunningTask::cancel() {
  dispatch_->cancel();
  announce_end();
}

std::shared_ptr<const PostedTask> OpenRound::RunningTask::prepare(const std::string& site, const Payload& data) {
  RoundHost& host = round_.host_;
  const bool is_step = secure::is_step(info_.name);
  const auto chain =
      is_step ? std::vector<Filter*>() : host.run.filters(FilterPoint::data_leaving_server, info_.name, site);
  const bool own = task_.before_send || std::ranges::any_of(chain, &Filter::per_site);
  const auto& personal = round_.state_.personal;
  const auto model = task_.personal ? personal.find(round_.participant_of(site)) : personal.end();
  const std::pair<std::vector<Filter*>, std::string> key(chain, model == personal.end() ? "" : model->first);
  if (!own && shared_.contains(key)) return shared_[key];

  auto posted = std::make_shared<PostedTask>(PostedTask{
      .info = info_, .data = data, .accept = task_.accept, .collect_late = task_.collect_late, .masked = task_.masked});
  if (model != personal.end()) posted->data.tensors = model->second;
  TaskContext context(round_.context_, {.task = info_, .site = own ? site : "", .state = &round_.state_.components});
  if (!is_step) host.run.filter(FilterPoint::data_leaving_server, chain, posted->data, context);
  posted->message.set_retunes(host.retunes);
  // A step's few bytes must not push the model out of the job's encoder.
  TensorEncoder passing;
  posted->encode(is_step ? passing : host.encoder, context.job().id, host.server, context.public_properties(),
                 host.spec.terms.task_data);
  if (is_step && !round_.held_.empty()) posted->plain_bytes += 2 * round_.held_.begin()->second.task->plain_bytes;
  instruct_edges(posted->message);
  if (!own) shared_[key] = posted;
  return posted;
}

void OpenRound::RunningTask::instruct_edges(proto::Task& message) const {
  // Long enough to catch sites that finish together, and too short for a straggler to hold up a quorum.
  constexpr Duration linger(200);
  const bool filtered = std::ranges::any_of(round_.host_.spec.server.result_filters, [&](const ComponentEntry& filter) {
    return matches_any(filter.tasks, info_.name);
  });
  if (task_.masked || (filtered && task_.at_edges == AtEdges::average)) return;
  message.set_at_edges(static_cast<std::uint32_t>(task_.at_edges));
  if (!needs_all_) message.set_linger_ms(linger.count());
  if (task_.at_edges == AtEdges::train)
    for (const auto& [edge, record] : round_.state_.stored.edges())
      (*message.mutable_edge_bests())[edge] = record.SerializeAsString();
}

void OpenRound::RunningTask::offer_to_first(std::vector<std::string> sites, const Payload& data, std::size_t places) {
  // An edge asks for all of its sites at once, and they must take turns.
  std::ranges::shuffle(sites, std::mt19937_64(round_.context_.seed("first come")));
  round_.host_.broker.sort_by_arrival(sites);
  const auto left = std::make_shared<std::size_t>(places);
  for (const std::string& site : sites)
    if (!dispatch_->ended()) post(site, data, left);
}

void OpenRound::RunningTask::post(const std::string& site, const Payload& data,
                                  const std::shared_ptr<std::size_t>& places) {
  RoundHost& host = round_.host_;
  std::optional<Payload> changed;
  if (task_.before_send) task_.before_send(site, changed.emplace(data));
  if (dispatch_->ended()) return;

  const auto committed = host.committed.members.find(site);
  Assignment assignment{.site = site,
                        .agent = host.roster.agent_of(site),
                        .places = places,
                        .state = round_.state_.members.at(site),
                        .committed_state = committed == host.committed.members.end() ? "" : committed->second,
                        .rerun = host.refused.contains(site)};
  for (const auto& best : host.committed.stored.best())
    if (std::string version = state_of(best.members(), site); !version.empty())
      assignment.kept_states.push_back(std::move(version));
  if (host.kept_states != nullptr)
    std::ranges::copy(host.kept_states->at(site), std::back_inserter(assignment.kept_states));
  std::string fault;
  try {
    assignment.task = prepare(site, changed ? *changed : data);
  } catch (const FatalError&) {
    throw;
  } catch (const std::exception& error) {
    fault = fmt::format("at the server, {}", error.what());
    assignment.task = std::make_shared<PostedTask>(PostedTask{.info = info_});
  }
  const std::uint64_t id = fault.empty()
                               ? host.broker.post(std::move(assignment))
                               : host.broker.post_failure(std::move(assignment), Status::task_data_filter_error, fault);
  assignments_[site] = id;
  round_.owners_[id] = this;
  round_.offered_[site] = {info_.name, Clock::now()};
  if (!places) round_.seen_.try_emplace(site);
}

void OpenRound::RunningTask::withdraw(const std::string& site) {
  if (const auto entry = assignments_.extract(site)) {
    round_.close_span(site);
    round_.owners_.erase(entry.mapped());
    round_.host_.broker.withdraw(entry.mapped());
  }
}

bool OpenRound::RunningTask::withdraw_unless_fetched(const std::string& site) {
  if (!round_.host_.broker.withdraw_unless_fetched(assignments_.at(site))) return false;
  withdraw(site);
  return true;
}

bool OpenRound::RunningTask::is_open(const std::string& site) {
  const auto found = assignments_.find(site);
  return found != assignments_.end() && round_.host_.broker.is_open(found->second);
}

bool OpenRound::RunningTask::lost(const std::string& site) {
  // An edge that runs rounds answers for its sites, whether they are there or not.
  return round_.host_.roster.lost(task_.at_edges == AtEdges::train ? round_.participant_of(site) : site);
}

}  // namespace muster
