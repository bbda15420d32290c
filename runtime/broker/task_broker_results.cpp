// The broker's part in results: it decides whether one can count, stores its tensors, and queues it for the round.

#include "broker/task_broker.hpp"
#include "core/base/machine_fault.hpp"
#include "core/tensor/safetensors.hpp"

namespace muster {
namespace {

std::size_t largest_result(const PostedTask& task, const ResultLimit& limit) {
  const std::size_t extra = task.accept.same_tensors ? max_header_bytes : limit.extra_mb << 20U;
  return static_cast<std::size_t>(limit.ratio * static_cast<double>(task.plain_bytes)) + extra;
}

}  // namespace

Objection TaskBroker::objection(const std::string& agent, const proto::Result& result) const {
  if (result.parts().empty()) return board_.objection(agent, result);
  std::set<std::uint64_t> ids;
  for (const proto::Result& part : result.parts()) {
    if (Objection why = board_.objection(roster_.agent_of(part.site()), part); !why.kind.empty()) return why;
    const auto& task = board_.open().at(part.assignment()).task;
    if (!ids.insert(part.assignment()).second || !ids.contains(result.assignment()) ||
        task != board_.open().at(result.assignment()).task ||
        (ids.size() > 1 && task->message.at_edges() == static_cast<std::uint32_t>(AtEdges::forward)))
      return {"wrong_site", "its parts cannot be summed"};
  }
  return {};
}

void TaskBroker::accept(proto::Result result, const Bytes& contents) {
  const auto take = [this](proto::Result& one, const Bytes& tensors, const std::shared_ptr<const EdgeBatch>& batch) {
    one.set_cause(one.cause().substr(0, max_cause));
    // An earlier part may have ended the run of the same site.
    if (board_.find(one.assignment()) != nullptr) arrive(one.assignment(), one, tensors, batch);
    if (one.ends_run()) take_leave(roster_.agent_of(one.site()), {one.site()}, one.cause());
  };
  if (result.parts().empty()) return take(result, contents, nullptr);
  std::size_t size = contents.size();
  for (const proto::FileEntry& file : result.files().files())
    if (__builtin_sub_overflow(size, file.size(), &size)) throw InputError("the result's files are cut short");
  const auto batch = std::make_shared<const EdgeBatch>(result.parts_size(), result.edge_record(), result.files(),
                                                       contents.slice(size, contents.size() - size));
  for (proto::Result& part : *result.mutable_parts()) take(part, contents.slice(0, size), batch);
}

proto::Receipt TaskBroker::refuse(const std::string& agent, const proto::Result& result, const Objection& why) {
  ++traffic_.refused_results[why.kind];
  // A site that was told to stop confirms it, which is no news.
  if (result.status() != static_cast<std::uint32_t>(Status::task_aborted))
    log_.warning("refused a result from {}: {}", agent, why.text);
  proto::Receipt receipt;
  receipt.set_verdict(proto::Receipt::REFUSED);
  receipt.set_reason(why.text);
  return receipt;
}

proto::Receipt TaskBroker::receive(const std::string& agent, proto::Result result, Incoming& request) {
  const std::uint64_t id = result.assignment();
  std::unique_lock lock(mutex_);
  if (const Objection why = objection(agent, result); !why.kind.empty()) return refuse(agent, result, why);
  if (const std::size_t most = largest_result(*board_.find(id)->task, limit_); result.size() > most) {
    const Objection why{
        "too_large",
        fmt::format("it has {} bytes, and the limit for its task is {} (limits.result_ratio and result_extra_mb)",
                    result.size(), most)};
    fail(id, Status::refused, why.text);
    return refuse(agent, result, why);
  }
  std::shared_ptr<Upload>& current = uploads_[id];
  const std::size_t streams = streams_for(result.size(), result.streams());
  if (!current || !current->is(result.upload(), result.size(), streams))
    current = std::make_shared<Upload>(result.upload(), result.size(), spool_, streams);
  const std::shared_ptr<Upload> upload = current;
  lock.unlock();

  proto::Receipt receipt;
  try {
    receipt.set_offset(upload->receive(result.offset(), request, result.stream()));
  } catch (const NetworkError&) {
    throw;
  } catch (const InputError&) {
    throw;
  } catch (const Error& error) {
    lock.lock();
    // The sender keeps trying, so a fault that passes costs only time, and the status names it meanwhile.
    if (dynamic_cast<const MachineFault*>(&error) != nullptr) throw;
    spool_failure_ =
        std::make_exception_ptr(Error(fmt::format("cannot keep the result of {}: {}", result.site(), error.what())));
    announce_news();
    throw;
  }
  if (!upload->complete()) return receipt;

  lock.lock();
  if (const Objection why = objection(agent, result); !why.kind.empty()) {
    // Of several streams that end together, only one gets the verdict.
    return result.streams() > 1 && why.kind == "repeat" ? receipt : refuse(agent, result, why);
  }
  traffic_.bytes_up += result.size();
  accept(std::move(result), upload->contents());
  receipt.set_verdict(proto::Receipt::RECEIVED);
  return receipt;
}

void TaskBroker::follow_on(Assignment& next, const Arrival& answered) {
  const Assignment& first = answered.assignment;
  if (!next.fetched && next.site == first.site && next.state == first.state && next.task->keeps_state &&
      first.task->keeps_state && answered.message.status() == static_cast<std::uint32_t>(Status::ok) &&
      answered.message.state().size() <= max_state_name)
    next.state = answered.message.state();
}

void TaskBroker::arrive(std::uint64_t id, proto::Result message, Bytes tensors,
                        std::shared_ptr<const EdgeBatch> batch) {
  uploads_.erase(id);
  Arrival arrival{board_.answer(id), std::move(message), std::move(tensors), std::move(batch)};
  for (const std::uint64_t next : board_.open_at(arrival.assignment.site)) follow_on(*board_.find(next), arrival);
  if (arrival.assignment.origin != 0) {
    relayed_.push_back(std::move(arrival));
  } else {
    const Arrival& queued = inbox_.emplace_back(std::move(arrival));
    untaken_.emplace(queued.assignment.site, &queued);
  }
  announce_news();
}

void TaskBroker::fail(std::uint64_t id, Status status, const std::string& cause) {
  proto::Result message;
  message.set_status(static_cast<std::uint32_t>(status));
  message.set_cause(cause.substr(0, max_cause));
  arrive(id, std::move(message), {});
  assignments_changed();
}

}  // namespace muster
