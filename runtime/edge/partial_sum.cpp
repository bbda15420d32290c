#include "edge/partial_sum.hpp"

#include <muster/update.hpp>

#include "core/job/task_context.hpp"
#include "core/tensor/acceptance.hpp"
#include "core/tensor/payload_codec.hpp"
#include "core/tensor/sparse_rows.hpp"
#include "core/tensor/unchanged.hpp"

namespace muster {

namespace {

Payload decoded_result(const Arrival& arrival) {
  Payload result = decode_payload(arrival.message.head(), arrival.tensors);
  restore_unchanged(arrival.assignment.task->data, result, arrival.message.head().unchanged());
  return result;
}

}  // namespace

Answer as_it_came(std::span<const Arrival> arrivals) {
  Answer answer{.tensors = arrivals.front().tensors};
  for (const Arrival& arrival : arrivals) {
    proto::Result& part = *answer.message.add_parts() = arrival.message;
    part.set_assignment(arrival.assignment.origin);
    part.set_site(arrival.assignment.site);
    part.set_round(arrival.assignment.task->info.round);
    part.clear_contributors();
    part.add_contributors(part.site());
  }
  if (const auto& batch = arrivals.front().batch) {
    answer.message.set_edge_record(batch->edge_record);
    *answer.message.mutable_files() = batch->files;
    answer.tensors.append(batch->contents);
  }
  return answer;
}

PartialSum::PartialSum() : run_({}, catalog_) {
  const auto averages = [](const TypeTraits& traits) { return traits.averages_at_edges; };
  Setting entry;
  entry.put("type", Setting::scalar(catalog_.provider(averages, "an edge's means").name));
  OptionSource source{.catalog = &catalog_};
  average_ = OptionReader(entry, "the aggregator", source).construct(ComponentKind::aggregator);
}

bool PartialSum::fits(const Arrival& arrival) {
  if (arrival.message.status() != static_cast<std::uint32_t>(Status::ok)) return false;
  // An edge below has looked at these already, and would gain nothing here by lying.
  if (arrival.batch && arrival.batch->is_mean()) return true;
  try {
    check_contents(decoded_result(arrival), arrival.assignment.task->data, model_update());
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

Answer PartialSum::mean_of(const std::vector<Arrival>& arrivals) {
  std::vector<Result> results;
  std::map<const void*, std::vector<Tensor>> decoded;
  for (const Arrival& arrival : arrivals) {
    Payload& payload =
        results.emplace_back(Result{.site = arrival.assignment.site, .payload = decoded_result(arrival)}).payload;
    if (arrival.batch) payload.tensors = decoded.try_emplace(arrival.batch.get(), payload.tensors).first->second;
  }
  const Payload& model = arrivals.front().assignment.task->data;
  TaskContext context(run_);
  // A narrow model would swallow a small mean of differences.
  const Payload wide = widened(model);
  Payload mean = to_difference(wide, static_cast<Aggregator&>(*average_).aggregate(wide, results, context));
  for (std::size_t i = 0; i < mean.tensors.size(); ++i)
    mean.tensors[i] = mean.tensors[i].converted(model.tensors[i].dtype());
  const std::set withheld(results.front().payload.withheld.begin(), results.front().payload.withheld.end());
  std::erase_if(mean.tensors, [&](const Tensor& tensor) { return withheld.contains(tensor.name()); });

  std::set<std::string> tables;
  for (const Arrival& arrival : arrivals)
    for (const proto::Packed& entry : arrival.message.head().packed())
      if (entry.choice() == proto::Packed::ROWS) tables.insert(entry.name());
  const UnchangedList unchanged = leave_out_unchanged(model, mean, {}, true);
  mean = to_sparse(std::move(mean), tables);
  PackedList packed;
  pack_rows(model, mean, packed);

  Answer answer{as_it_came(arrivals).message, encode_tensors(mean.tensors)};
  for (proto::Result& part : *answer.message.mutable_parts()) {
    part.mutable_head()->set_kind(static_cast<std::uint32_t>(mean.kind));
    *part.mutable_head()->mutable_packed() = packed;
    *part.mutable_head()->mutable_unchanged() = unchanged;
  }
  return answer;
}

std::vector<Answer> PartialSum::sum(std::vector<Arrival> arrivals) {
  std::ranges::sort(arrivals, {}, [](const Arrival& arrival) { return arrival.assignment.site; });
  std::map<std::set<std::string>, std::vector<Arrival>> groups;
  for (Arrival& arrival : arrivals) {
    const auto& withheld = arrival.message.head().withheld();
    groups[{withheld.begin(), withheld.end()}].push_back(std::move(arrival));
  }
  std::vector<Answer> answers;
  for (const auto& [withheld, group] : groups) {
    try {
      answers.push_back(group.size() == 1 ? as_it_came(group) : mean_of(group));
    } catch (const Error&) {
      // The server then finds the same fault, and knows whose it is.
      for (const Arrival& one : group) answers.push_back(as_it_came({&one, 1}));
    }
  }
  return answers;
}

}  // namespace muster
