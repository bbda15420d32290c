#include "scripted_round.hpp"

#include <ranges>

#include <fmt/format.h>

#include <muster/update.hpp>

#include "../evaluation.hpp"
#include "scripts/script_values.hpp"
#include "scripts/shared_tensors.hpp"

namespace muster::python {
namespace {

template <class T>
std::optional<T> given(const Json& order, const char* key) {
  return order.at(key).is_null() ? std::nullopt : std::optional(order.at(key).get<T>());
}

std::optional<Duration> given_time(const Json& order, const char* key) {
  const auto milliseconds = given<std::int64_t>(order, key);
  return milliseconds ? std::optional(Duration(*milliseconds)) : std::nullopt;
}

bool is_update(const Result& result) {
  return result.payload.kind == PayloadKind::weights || result.payload.kind == PayloadKind::weight_diff;
}

/// NumPy would stretch a tensor of another shape to fit, and say nothing.
void require_shapes(const std::map<std::string, Shape>& shapes, const Payload& result) {
  Tally::of(result);
  for (const Tensor& tensor : result.tensors)
    if (const auto own = shapes.find(tensor.name());
        result.kind != PayloadKind::custom && own != shapes.end() && own->second != tensor.shape())
      throw Error(fmt::format("tensor \"{}\" has shape {}, but the task's has {}", tensor.name(),
                              to_string(tensor.shape()), to_string(own->second)));
}

}  // namespace

Json ScriptedRound::serve(const Message& request) {
  const std::string type = request.type();
  const Json& order = request.body;
  if (type == "task") return run_task(order);
  if (type == "aggregate") return {{"size", write_tensors(request, aggregate(order.at("results")))}};
  if (type == "has_executor") return {{"answer", round_.has_executor(order.at("task"))}};
  if (type == "params") {
    given_.push_back(read_tensors(request));
    return {{"place", given_.size() - 1}};
  }
  try {
    if (type == "record") record(order);
    if (type == "warn") round_.warn(order.at("text"));
    if (type == "file") round_.save_file(order.at("path"), read_tensors(request).front().bytes());
    if (type == "finish") finishes_early_ = true;
  } catch (const Error& error) {
    throw InputError(error.what());
  }
  return Json::object();
}

Payload ScriptedRound::data_of(const Json& share) const {
  const Payload& model = round_.model();
  Payload data{.meta = metadata_in(share.at("config"))};
  data.meta.insert(model.meta.begin(), model.meta.end());
  if (const auto place = given<std::size_t>(share, "params")) data.tensors = given_.at(*place);
  // The script has worked with wider values than the sites expect.
  const auto bases = model.by_name();
  for (Tensor& tensor : data.tensors)
    if (const auto base = bases.find(tensor.name()); base != bases.end() && base->second->shape() == tensor.shape())
      tensor = tensor.converted(base->second->dtype());
  return data;
}

Task ScriptedRound::task_of(const Json& order) const {
  Task task{.name = order.at("name"), .data = data_of(order), .accept = {.finite = true}};
  if (!round_.has_executor(task.name))
    throw InputError(fmt::format("no entry of site.executors takes the task \"{}\"", task.name));
  const bool is_relay = order.at("verb") == "relay";
  const bool only_metrics = task.name == "evaluate" || order.at("only_metrics").get<bool>();
  task.masked = masks_ && !only_metrics;
  if (task.masked && (order.at("verb") != "broadcast" || !order.at("each").empty()))
    throw InputError(
        "under secure aggregation, results with tensors come only from a broadcast that is the same for all sites; if "
        "this task gives none, say only_metrics=True");
  if (is_relay && !only_metrics && !task.data.tensors.empty()) {
    task.accept = model_update();
    return task;
  }
  if (only_metrics) task.accept = {.kinds = {PayloadKind::metrics}};
  std::map<std::string, Shape> shapes;
  for (const Tensor& tensor : task.data.tensors) shapes.emplace(tensor.name(), tensor.shape());
  task.accept.check = std::bind_front(require_shapes, std::move(shapes));
  return task;
}

Outcome ScriptedRound::dispatch(Task task, const Json& order) const {
  const std::vector<std::string> sites = order.at("sites");
  const auto quorum = given<std::size_t>(order, "quorum");
  const auto timeout = given_time(order, "timeout");
  if (order.at("verb") == "broadcast") {
    const auto cohort = given<std::size_t>(order, "cohort");
    const RoundRules rules = rules_.with({sites, cohort, quorum, given_time(order, "grace"), timeout});
    return task.name == "evaluate" && !cohort ? rules.ask_all(round_, std::move(task))
                                              : rules.ask_cohort(round_, std::move(task));
  }
  const std::size_t all = (sites.empty() ? round_.sites() : sites).size();
  Outcome outcome =
      order.at("verb") == "send"
          ? round_.send(std::move(task), {.sites = sites, .timeout = timeout})
          : round_.relay(std::move(task),
                         {.sites = sites, .result_timeout = timeout, .min_responses = quorum.value_or(all)});
  outcome.require_ok();
  return outcome;
}

Json ScriptedRound::run_task(const Json& order) {
  std::map<std::string, Payload> shares;
  for (const auto& [site, share] : order.at("each").items()) shares.emplace(site, data_of(share));
  Task task = task_of(order);
  given_.clear();
  const Payload usual = task.data;
  const bool is_relay = order.at("verb") == "relay";
  if (!shares.empty())
    task.before_send = [&shares, is_relay](const std::string& site, Payload& data) {
      data.meta = shares.at(site).meta;
      if (!is_relay) data.tensors = shares.at(site).tensors;
    };
  const bool masked = task.masked;
  Outcome outcome = dispatch(std::move(task), order);

  if (order.at("name") == "train") {
    for (const Result& result : outcome.results) trained_.insert_or_assign(result.site, result);
    const auto all = std::views::values(trained_);
    controllers::record_training(round_, {all.begin(), all.end()});
  }
  Json reply{{"results", Json::array()}, {"failures", Json::object()}, {"masked", masked}};
  std::optional<std::int64_t> previous;
  for (Result& result : outcome.results) {
    if (is_update(result) && result.payload.weight_in_mean() > 0) updates_.push_back(result);
    const Payload& data = shares.empty() || is_relay ? usual : shares.at(result.site);
    const bool is_sum = masked && !is_update(result);
    Json told = results_.add(std::move(result), data, previous);
    told["is_sum"] = is_sum;
    if (is_relay) previous = told["number"];
    reply["results"].push_back(std::move(told));
  }
  for (const auto* others : {&outcome.failures, &outcome.sat_out})
    for (const Result& other : *others) reply["failures"][other.site] = other.cause;
  for (const std::string& site : outcome.silent) reply["failures"][site] = "it did not answer in time";
  return reply;
}

std::vector<Tensor> ScriptedRound::aggregate(const Json& chosen) {
  auto edited = std::exchange(given_, {});
  const std::int64_t first = chosen.at(0).at("number");
  const Payload& model = results_.task_data(first);
  const auto known = model.by_name();
  std::vector<Result> results;
  for (const Json& one : chosen) {
    const std::int64_t number = one.at("number");
    Result result = results_.result(number);
    if (!is_update(result) || model.tensors.empty())
      throw InputError(
          fmt::format("aggregate() needs changes to the task's params, and {} has sent none", result.site));
    if (const auto weight = given<double>(one, "weight")) result.payload.weight = weight;
    // A difference from other params than the first result's would be applied to the wrong ones.
    if (const auto place = given<std::size_t>(one, "params"); place || !results_.answer_the_same(number, first)) {
      result.payload.kind = PayloadKind::weights;
      result.payload.tensors = place ? std::move(edited.at(*place)) : results_.tensors_of(number);
    }
    std::erase_if(result.payload.tensors, [&](const Tensor& tensor) { return !known.contains(tensor.name()); });
    if (result.payload.weight_in_mean() > 0) results.push_back(std::move(result));
  }
  if (results.size() < aggregator_.min_results())
    throw RoundFailed(fmt::format("the aggregator needs {} results with a weight above 0, and there are {}",
                                  aggregator_.min_results(), results.size()));
  std::ranges::stable_sort(results, {}, &Result::site);
  const Payload base = aggregator_.takes_wide_model() ? widened(model) : model;
  return widened(aggregate_model(aggregator_, base, std::move(results), round_.context(), "")).tensors;
}

void ScriptedRound::record(const Json& order) const {
  const std::string group = order.at("group");
  if (order.contains("metrics")) return round_.record(group, metrics_in(order.at("metrics")));
  const std::vector<Result> results = results_.results(order.at("numbers"));
  controllers::record_pooled(round_, group, results);
  round_.record_sites(group, results);
}

}  // namespace muster::python
