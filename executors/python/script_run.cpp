#include "script_run.hpp"

#include <fmt/format.h>

#include <muster/record_privacy.hpp>
#include <muster/scorecard.hpp>

#include "script_scores.hpp"
#include "scripts/script_values.hpp"
#include "scripts/shared_tensors.hpp"

namespace muster::python {
namespace {

constexpr std::size_t tasks_kept_for_ranks = 3;

Payload payload_of(const Message& sent) {
  const Json& message = sent.body;
  Payload result{.kind = PayloadKind::metrics, .samples = message.at("samples"), .withheld = message.at("withheld")};
  result.metrics = metrics_in(message.at("metrics"));
  result.meta = metadata_in(message.at("meta"));
  if (message.contains("weight")) result.weight = message["weight"].get<double>();
  if (!sent.memory) return result;
  result.kind = message.at("difference").get<bool>() ? PayloadKind::weight_diff : PayloadKind::weights;
  if (message.at("custom").get<bool>()) result.kind = PayloadKind::custom;
  result.tensors = read_tensors(sent);
  return result;
}

}  // namespace

const Json& RunSetup::entry_of(const std::string& dataset, Context& context) {
  if (datasets.contains(dataset)) return datasets.at(dataset);
  Json entry = Json::parse(context.dataset_json(dataset, scratch / fmt::format("dataset-{}", datasets.size())));
  return datasets[dataset] = std::move(entry);
}

void RunSetup::lay_out(const std::vector<std::string>& declared, Context& context) {
  Confinement& sandbox = script.sandbox.value();
  sandbox.scratch = scratch;
  // An entry names a dataset's own file only if the script may see that as it is.
  for (const std::string& name : declared)
    for (const Json& value : entry_of(name, context).flatten())
      if (value.is_string() &&
          std::ranges::count(sandbox.machine.datasets, std::filesystem::path(value.get<std::string>())) > 0)
        sandbox.datasets.emplace_back(value.get<std::string>());
}

ScriptRun::ScriptRun(RunSetup setup)
    : setup_(std::move(setup)), name_(setup_.script.file.filename()), script_(setup_.script) {
  if (!setup_.script.foreground) init_due_ = Clock::now() + setup_.init_timeout;
}

ScriptRun::~ScriptRun() {
  std::error_code left_for_the_next_start;
  remove_all(setup_.scratch, left_for_the_next_start);
}

Payload ScriptRun::answer(const std::string& task, const Payload& data, Context& context, const AbortSignal& abort) {
  const TaskInfo& info = context.task();
  tasks_[++task_count_] = {{{"type", "task"},
                            {"name", task == masked_scorecard_task ? "evaluate" : task},
                            {"meta", json_of(data.meta)},
                            {"round", info.round},
                            {"rounds", info.rounds},
                            {"seed", context.seed("python") >> 32U}},
                           data.tensors};
  in_task_ = true;
  const Message sent = await_result(context, abort);
  Payload result = payload_of(sent);
  if (sent.body.contains("subgroups"))
    result = sums_of_scores(result, sent.body["subgroups"], name_, context);
  else if (task == masked_scorecard_task)
    throw FatalError(
        fmt::format("under masks, {} must answer \"evaluate\" with FLModel(scores=..., labels=...)", name_));
  else
    fit_to_model(result, data);
  for (const Json& noise : sent.body.value("record_noise", Json::array()))
    charge_records(context, {noise.at("rate"), noise.at("multiplier"), noise.at("steps"), noise.at("delta")});
  for (const auto& warning : sent.body.at("warnings"))
    context.warn(fmt::format("runs {}, which {}", name_, warning.get<std::string>()));
  state_.end_task();
  in_task_ = false;
  while (tasks_.size() > (setup_.script.processes > 1 ? tasks_kept_for_ranks : 0)) tasks_.erase(tasks_.begin());

  // This result may end the job, so the points that the script reports just after sending go ahead of it.
  const auto done = [&, end = Clock::now() + std::chrono::seconds(2)] {
    return info.round != info.rounds || waiting_.contains(0) || put_off_ || abort.triggered() || Clock::now() > end;
  };
  while (auto message = script_.receive(context, done)) serve(std::move(*message), context);
  return result;
}

std::optional<Message> ScriptRun::next_message(Context& context, const std::function<bool()>& give_up) {
  return put_off_ ? std::exchange(put_off_, std::nullopt) : script_.receive(context, give_up);
}

Message ScriptRun::await_result(Context& context, const AbortSignal& abort) {
  const auto give_up = [&] { return abort.triggered() || (init_due_ && Clock::now() > *init_due_); };
  hand_out();
  while (auto message = next_message(context, give_up)) {
    const std::string type = message->type();
    if (type == "result") return std::move(*message);
    if (type == "error") {
      const std::string cause = message->body.at("text");
      if (message->body.at("misuse").get<bool>()) throw FatalError(cause);
      throw DataError(name_, message->body.at("bare"), cause);
    }
    if (type == "shutdown") throw FatalError(name_ + " called shutdown() before the job's end");
    if (type == "gone")
      throw Error(fmt::format("rank {} of {} has ended; its output is in the site's log", message->rank, name_));
    serve(std::move(*message), context);
  }
  explain_silence(abort);
}

void ScriptRun::explain_silence(const AbortSignal& abort) {
  if (abort.triggered()) throw Error("the task was aborted");
  const auto status = script_.ended();
  if (!status) throw FatalError(name_ + " has not called init() within its init_timeout");
  if (!status->ok()) throw Error(fmt::format("{} {}; its output is in the site's log", name_, status->describe()));
  if (init_due_) throw FatalError(name_ + " exited without calling init()");
  throw FatalError(name_ + (had_[0] == task_count_ ? " exited without sending a result"
                                                   : " exited before the job's end; it must loop while is_running()"));
}

void ScriptRun::hand_out() {
  std::erase_if(waiting_, [this](const auto& entry) {
    const auto& [rank, request] = entry;
    const auto task = tasks_.upper_bound(had_[rank]);
    if (task == tasks_.end()) {
      if (over_) script_.send(rank, {{"type", "end"}});
      return over_;
    }
    Json message = task->second.message;
    message["size"] = write_tensors(request, task->second.tensors);
    script_.send(rank, message);
    had_[rank] = task->first;
    if (rank == 0) state_.begin_task();
    return true;
  });
}

Json ScriptRun::dataset(const std::string& name, Context& context) {
  if (setup_.script.sandbox && !setup_.datasets.contains(name))
    return {{"type", "dataset"},
            {"error", fmt::format("in this site's sandbox, a script gets only the datasets that its executor declares; "
                                  "give that \"datasets: [{}]\"",
                                  name)}};
  try {
    return {{"type", "dataset"}, {"entry", setup_.entry_of(name, context)}};
  } catch (const DataError&) {
    throw;
  } catch (const Error& error) {
    return {{"type", "dataset"}, {"error", error.what()}};
  }
}

void ScriptRun::serve(Message message, Context& context) {
  const Json& body = message.body;
  const std::string type = message.type();
  if (type == "point") {
    context.report_metric(body.at("name").get<std::string>(), number_in(body.at("value")), body.at("step"));
  } else if (type == "init") {
    init_due_.reset();
    script_.send(message.rank, setup_.info);
  } else if (type == "ready") {
    waiting_.insert_or_assign(message.rank, std::move(message));
    hand_out();
  } else if (!in_task_ && !over_) {
    put_off_ = std::move(message);
  } else if (type == "dataset") {
    script_.send(message.rank, dataset(body.at("name"), context));
  } else if (type == "load") {
    script_.send(message.rank, state_.load(message, over_ ? nullptr : &context));
  } else if (type == "save") {
    state_.save(message, context);
  }
}

void ScriptRun::end(Context& context, Duration time) {
  over_ = true;
  hand_out();
  const auto late = [&, end = Clock::now() + time] { return !setup_.script.foreground && Clock::now() > end; };
  while (auto message = next_message(context, late)) serve(std::move(*message), context);
  if (!script_.ended())
    context.log(LogLevel::warning, name_ + " has not exited within its exit_timeout, and is stopped");
  script_.stop(context);
}

}  // namespace muster::python
