// The other half of the protocol is python/muster/client/_session.py.

#include <mutex>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <muster/plugin.hpp>
#include <muster/safetensors.hpp>

#include "script.hpp"

namespace muster::python {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Duration abort_grace = std::chrono::seconds(2);
constexpr Duration exit_grace = std::chrono::seconds(5);

Json json_of(const Metadata& metadata) {
  Json json = Json::object();
  for (const auto& [key, value] : metadata) std::visit([&](const auto& held) { json[key] = held; }, value);
  return json;
}

/// Numbers come as text, since JSON has no NaN.
double number_in(const Json& text) { return std::strtod(text.get<std::string>().c_str(), nullptr); }

/// `file` is memory that the script owns and maps.
std::size_t write_tensors(const std::string& file, const std::vector<Tensor>& tensors) {
  const Handle out(open(file.c_str(), O_WRONLY | O_CLOEXEC), "reach the script's memory");
  std::vector<std::byte> scratch;
  std::size_t total = 0;
  for (const Bytes& part : safetensors_parts(tensors)) {
    for (std::size_t at = 0; at < part.size();) {
      const auto block = part.read(at, std::min(part.size() - at, std::size_t{4} << 20U), scratch);
      const ssize_t count = TEMP_FAILURE_RETRY(write(out.get(), block.data(), block.size()));
      if (count <= 0) throw Error("cannot pass the model to the script: " + std::generic_category().message(errno));
      at += count;
    }
    total += part.size();
  }
  return total;
}

Payload payload_of(const Json& message) {
  Payload result{.kind = PayloadKind::metrics, .samples = message.at("samples"), .withheld = message.at("withheld")};
  for (const auto& [name, value] : message.at("metrics").items()) result.metrics[name] = number_in(value);
  for (const auto& [key, value] : message.at("meta").items())
    if (value.is_string())
      result.meta[key] = value.get<std::string>();
    else if (value.is_boolean())
      result.meta[key] = value.get<bool>();
    else
      result.meta[key] = value.is_number_integer() ? Value(value.get<std::int64_t>()) : Value(value.get<double>());
  if (!message.contains("file")) return result;
  result.kind = message.at("difference").get<bool>() ? PayloadKind::weight_diff : PayloadKind::weights;
  result.tensors = load_safetensors(message["file"].get<std::string>());
  // The script writes its next result to the same place.
  for (const Tensor& tensor : result.tensors) tensor.bytes().view();
  return result;
}

class Python final : public Executor {
 public:
  explicit Python(Options& options)
      : file_(options.required<std::filesystem::path>("script", "a .py file in the job's folder")),
        name_(file_.filename()),
        args_(options.get<std::vector<std::string>>("args", {}, "its arguments, which no shell sees")),
        dataset_(options.optional<std::string>("dataset", "the dataset of site.yml that dataset() gives by default")),
        params_(options.choice("params", {"auto", "numpy", "torch"},
                               "auto gives torch tensors if the script has imported torch")),
        init_timeout_(options.get<Duration>("init_timeout", std::chrono::minutes(10),
                                            "how long it may take to call init()", at_least(1))) {
    options.harmless("params");
    options.harmless("init_timeout");
    // By that ending, sites know it for code that they must approve.
    if (!file_.empty() && (file_.extension() != ".py" || !std::filesystem::is_regular_file(file_)))
      options.reject("script", fmt::format("the script must be a .py file in the job's folder, and {} is none", name_));
  }

  void check_task(const std::string& /*task*/, const TaskTraits& asked) const override {
    if (asked.control_variates)
      throw InputError("scaffold needs a trainer that applies control variates, which a script does not");
  }

  Payload execute(const std::string& task, Payload data, Context& context, const AbortSignal& abort) override {
    const std::scoped_lock lock(mutex_);
    if (!script_) start(context);
    try {
      const std::string file = await("ready", context, abort).at("file");
      const TaskInfo& info = context.task();
      script_->send({{"type", "task"},
                     {"name", task},
                     {"size", write_tensors(file, data.tensors)},
                     {"meta", json_of(data.meta)},
                     {"round", info.round},
                     {"rounds", info.rounds},
                     {"seed", context.seed("python") >> 32U}});
      data = {};
      return payload_of(await("result", context, abort));
    } catch (...) {
      script_->stop(context, abort_grace);
      script_.reset();
      throw;
    }
  }

  void on_event(Event event, Context& context) override {
    if (event != Event::end_run) return;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || !script_) return;
    script_->send({{"type", "end"}});
    const auto late = [end = Clock::now() + exit_grace] { return Clock::now() > end; };
    while (const auto message = script_->receive(context, late)) serve(*message, context);
    script_->stop(context, abort_grace);
    script_.reset();
  }

 private:
  void start(Context& context) {
    std::vector<std::string> command{std::filesystem::absolute(file_)};
    command.insert(command.end(), args_.begin(), args_.end());
    try {
      script_.emplace(command, context);
    } catch (const Error& error) {
      throw FatalError(fmt::format("{}; name the interpreter under \"python\" in site.yml", error.what()));
    }
    init_due_ = Clock::now() + init_timeout_;
  }

  /// Serves the script until it sends a message of this type. What a retry cannot mend is a FatalError.
  Json await(std::string_view type, Context& context, const AbortSignal& abort) {
    const auto give_up = [&] { return abort.triggered() || (init_due_ && Clock::now() > *init_due_); };
    while (const auto message = script_->receive(context, give_up)) {
      if (message->at("type") == type) return *message;
      if (message->at("type") == "error") {
        const std::string cause = message->at("text");
        if (message->at("misuse").get<bool>()) throw FatalError(cause);
        throw DataError(name_, message->at("bare"), cause);
      }
      if (message->at("type") == "shutdown") throw FatalError(name_ + " called shutdown() before the job's end");
      serve(*message, context);
    }
    if (abort.triggered()) throw Error("the task was aborted");
    const auto status = script_->ended();
    if (!status) throw FatalError(name_ + " has not called init() within its init_timeout");
    if (!status->ok()) throw Error(fmt::format("{} {}; its output is in the site's log", name_, status->describe()));
    if (init_due_) throw FatalError(name_ + " exited without calling init()");
    throw FatalError(name_ + (type == "result" ? " exited without sending a result"
                                               : " exited before the job's end; it must loop while is_running()"));
  }

  void serve(const Json& message, Context& context) {
    const std::string type = message.at("type");
    if (type == "point")
      context.report_metric(message.at("name").get<std::string>(), number_in(message.at("value")), message.at("step"));
    if (type == "init") {
      init_due_.reset();
      script_->send({{"type", type},
                     {"site_name", context.site()},
                     {"job_id", context.job().id},
                     {"job_name", context.job().name},
                     {"device", context.resources().device},
                     {"threads", context.resources().threads},
                     {"params", params_},
                     {"dataset", dataset_.value_or("")}});
    }
    if (type != "dataset") return;
    try {
      script_->send({{"type", type}, {"entry", json_of(context.dataset_entry(message.at("name")))}});
    } catch (const Error& error) {
      script_->send({{"type", type}, {"error", error.what()}});
    }
  }

  std::filesystem::path file_;
  std::string name_;
  std::vector<std::string> args_;
  std::optional<std::string> dataset_;
  std::string params_;
  Duration init_timeout_;
  /// A worker that gives up on a task ends the run from another thread.
  std::mutex mutex_;
  std::optional<Script> script_;
  std::optional<Clock::time_point> init_due_;
};

}  // namespace
}  // namespace muster::python

MUSTER_PLUGIN(registry) {
  registry.add<muster::python::Python>(
      "python", "Runs a Python script that uses muster.client, once for the whole job.", {.reads_own_files = true});
}
