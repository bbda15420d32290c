#include "rounds/assignment_maker.hpp"

#include "core/base/machine_fault.hpp"

namespace muster {

std::pair<std::uint64_t, std::shared_ptr<const PostedTask>> AssignmentMaker::post(
    const std::string& site, const Payload& data, const std::shared_ptr<std::size_t>& places) {
  Assignment assignment = address(site);
  assignment.places = places;
  std::string fault;
  try {
    assignment.task = encode(site, data);
  } catch (const FatalError&) {
    throw;
  } catch (const MachineFault&) {
    throw;
  } catch (const std::exception& error) {
    fault = fmt::format("at the server, {}", error.what());
    assignment.task = std::make_shared<PostedTask>(PostedTask{.info = info_});
  }
  std::shared_ptr<const PostedTask> posted = assignment.task;
  TaskBroker& broker = attempt_.host.broker;
  return {fault.empty() ? broker.post(std::move(assignment))
                        : broker.post_failure(std::move(assignment), Status::task_data_filter_error, fault),
          std::move(posted)};
}

Assignment AssignmentMaker::address(const std::string& site) const {
  const JobState& committed = attempt_.progress.committed;
  Assignment assignment{.site = site,
                        .agent = attempt_.host.roster.agent_of(site),
                        .state = attempt_.state.members.at(site),
                        .committed_state = committed.members.contains(site) ? committed.members.at(site) : "",
                        .kept_states = attempt_.in_flight.late_states(site),
                        .rerun = attempt_.progress.refused.contains(site)};
  if (const auto* best = task_.best.empty() ? nullptr : attempt_.state.best_of(task_.best))
    assignment.kept_states.push_back(std::exchange(assignment.state, state_of(best->members(), site)));
  for (const auto& best : committed.stored.best())
    if (std::string version = state_of(best.members(), site); !version.empty())
      assignment.kept_states.push_back(std::move(version));
  if (const auto above = attempt_.host.kept_states.find(site); above != attempt_.host.kept_states.end())
    std::ranges::copy(above->second, std::back_inserter(assignment.kept_states));
  return assignment;
}

std::shared_ptr<const PostedTask> AssignmentMaker::encode(const std::string& site, const Payload& data) {
  const RoundHost& host = attempt_.host;
  constexpr auto point = FilterPoint::data_leaving_server;
  const bool is_step = attempt_.is_step(info_.name);
  const auto chain = is_step ? std::vector<Filter*>() : host.components.filters(point, info_.name, site);
  const bool for_site_alone = task_.before_send || std::ranges::any_of(chain, &Filter::per_site);
  const auto& personal = attempt_.state.personal;
  const auto model = task_.personal ? personal.find(host.roster.participant_of(site)) : personal.end();
  const std::pair<std::vector<Filter*>, std::string> key(chain, model == personal.end() ? "" : model->first);
  if (!for_site_alone && shared_.contains(key)) return shared_[key];

  auto posted = std::make_shared<PostedTask>(PostedTask{
      .info = info_, .data = data, .accept = task_.accept, .collect_late = task_.collect_late, .masked = task_.masked});
  posted->keeps_state = task_.best.empty();
  if (model != personal.end())
    posted->data.tensors = task_.best.empty()
                               ? model->second
                               : attempt_.kept_model(best_path(task_.best, model->first)).value_or(data.tensors);
  TaskContext context(attempt_.context,
                      {.task = info_, .site = for_site_alone ? site : "", .state = &attempt_.state.components});
  if (!is_step) host.components.filter(point, chain, posted->data, context);

  OutgoingTask outgoing{info_.name, task_.masked, posted->data.kind, posted->data.tensors};
  for (const auto& protocol : attempt_.protocols) protocol->send(outgoing);
  posted->message.set_retunes(host.retunes);
  // The job's encoder remembers one encoding, and a step's few bytes must not take the model's place in it.
  TensorEncoder passing;
  posted->encode(is_step ? passing : attempt_.progress.encoder, context.job().id, host.name,
                 context.public_properties(), outgoing.tensors, outgoing.packed);
  posted->message.set_passing(is_step);
  if (!is_step) posted->changes = attempt_.progress.history.add(posted->tensors, posted->message.digest());
  posted->plain_bytes += outgoing.extra_result_bytes;
  if (!outgoing.opaque_to_edges) instruct_edges(posted->message);
  if (!for_site_alone) shared_[key] = posted;
  return posted;
}

void AssignmentMaker::instruct_edges(proto::Task& message) const {
  // Long enough to catch sites that finish together, and too short for a straggler to hold up a quorum.
  constexpr Duration linger(200);
  const bool filtered = std::ranges::any_of(attempt_.host.spec.server.result_filters,
                                            [&](const ComponentEntry& filter) { return filter.takes(info_.name); });
  if (filtered && task_.at_edges == AtEdges::average) return;
  message.set_at_edges(static_cast<std::uint32_t>(task_.at_edges));
  if (!needs_all_) message.set_linger_ms(linger.count());
  if (task_.at_edges == AtEdges::train)
    for (const auto& [edge, record] : attempt_.state.stored.edges())
      (*message.mutable_edge_bests())[edge] = record.SerializeAsString();
}

}  // namespace muster
