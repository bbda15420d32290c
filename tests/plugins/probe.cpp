// Components that misbehave on request, or show what they see.

#include <atomic>
#include <csignal>
#include <fstream>
#include <limits>

#include <muster/plugin.hpp>

namespace muster::test {
namespace {

/// Adds 1 to the model, and from round `from` on does it wrong.
class Faulty final : public Executor {
 public:
  explicit Faulty(Options& options)
      : fault_(options.choice("fault",
                              {"none", "shape", "missing", "nan", "throw", "fatal", "segfault", "loop", "huge",
                               "chatty", "killed_at_start"},
                              "what goes wrong")),
        from_(options.get("from", 1, "the first round in which it does")),
        attempts_(options.get("attempts", 1000, "in how many attempts at a round")) {}

  void on_event(Event event, Context& /*context*/) override {
    if (event == Event::start_run && fault_ == "killed_at_start") std::raise(SIGKILL);
  }

  Payload execute(const std::string& /*task*/, Payload data, Context& context, const AbortSignal& /*abort*/) override {
    Tensor& last = data.tensors.back();
    for (float& value : last.mutable_values<float>()) value += 1;
    if (context.task().round < from_ || context.task().attempt > attempts_) return data;
    if (fault_ == "shape")
      last = Tensor::zeros(last.name(), DType::f32, {2, static_cast<std::int64_t>(last.size() / 2)});
    if (fault_ == "huge") last = Tensor::zeros(last.name(), DType::f32, {5'000'000});
    if (fault_ == "nan") last.mutable_values<float>().back() = std::numeric_limits<float>::quiet_NaN();
    if (fault_ == "chatty") data.meta["essay"] = std::string(4'000'000, 'x');
    if (fault_ == "missing") data.tensors.pop_back();
    if (fault_ == "throw") throw std::runtime_error("the disk is on fire \033[31m");
    if (fault_ == "fatal") throw FatalError("the licence has lapsed");
    if (fault_ == "segfault") std::raise(SIGSEGV);
    context.report_progress(0.5);
    for (const std::atomic<bool> looping = fault_ == "loop"; looping;) {
    }
    return data;
  }

 private:
  std::string fault_;
  int from_;
  int attempts_;
};

/// Adds to the model how many tasks this site has had committed, this one included.
class Counter final : public Executor {
 public:
  explicit Counter(Options& options)
      : delay_(options.get("delay", Duration(0), "how long it takes")),
        epochs_(options.get("epochs", 1, "is reported as a metric")) {}

  void on_event(Event event, Context& context) override {
    if (event != Event::start_run) return;
    context.report_stat("flavour", "plain");
    context.subscribe("probe.echo", [site = context.site()](const Metadata& message) {
      return Metadata{{"echo", get<std::string>(message, "word") + " from " + site}};
    });
  }

  Payload execute(const std::string& /*task*/, Payload data, Context& context, const AbortSignal& abort) override {
    const std::int64_t count = context.load_state("count").value_or(Payload{.samples = 0}).samples + 1;
    context.save_state("count", {.samples = count});
    context.log(LogLevel::info, "counting \033[31m");
    context.report_metric("count", static_cast<double>(count), 7);
    context.report_progress(0.5);
    abort.wait_for(delay_);
    data.metrics["epochs"] = epochs_;
    for (float& value : data.tensors.at(0).mutable_values<float>()) value += static_cast<float>(count);
    return data;
  }

 private:
  Duration delay_;
  int epochs_;
};

/// Adds the size of a dataset to the model, whatever the task, or sends it as another kind of payload.
class Reader final : public Executor {
 public:
  explicit Reader(Options& options)
      : dataset_(options.required<std::string>("source", "a dataset, under a key that the runtime does not look at")),
        kind_(options.choice("kind", {"weights", "metrics", "custom"}, "of the result")) {}

  Payload execute(const std::string& /*task*/, Payload data, Context& context, const AbortSignal& /*abort*/) override {
    const std::size_t size = open_split(context, dataset_, "train", context.job().data).size();
    for (Tensor& tensor : data.tensors)
      tensor = combine(tensor, tensor, [size](std::span<double> values, std::span<const double>) {
        for (double& value : values) value += static_cast<double>(size);
      });
    data.samples = static_cast<std::int64_t>(size);
    if (kind_ != "weights") data.kind = kind_ == "metrics" ? PayloadKind::metrics : PayloadKind::custom;
    return data;
  }

 private:
  std::string dataset_;
  std::string kind_;
};

/// Has `number` samples, and moves the model so many tenths of the way to that number.
class Pull final : public Executor {
 public:
  explicit Pull(Options& options)
      : number_(options.required<int>("number", "the site's")),
        delay_(options.get("delay", Duration(0), "how long it takes")) {}

  Payload execute(const std::string& /*task*/, Payload data, Context& /*context*/, const AbortSignal& abort) override {
    abort.wait_for(delay_);
    for (float& value : data.tensors.at(0).mutable_values<float>())
      value = static_cast<float>(value + (number_ / 10.0 * (static_cast<double>(number_) - value)));
    return {.tensors = data.tensors, .samples = number_};
  }

 private:
  int number_;
  Duration delay_;
};

/// Reports a loss for each round from a list, and the model's first value as a metric of its own.
class Scores final : public Executor {
 public:
  explicit Scores(Options& options)
      : losses_(options.required<std::vector<double>>("losses", "by round")),
        classes_(options.get<std::size_t>("classes", 0, "of the empty tally that it sends")) {
    options.optional<std::string>("dataset", "is only a name");
  }

  Payload execute(const std::string& /*task*/, Payload data, Context& context, const AbortSignal& /*abort*/) override {
    Tally tally;
    tally.add_classes(classes_, {}, {});
    return {
        .kind = PayloadKind::metrics,
        .tensors = tally.result(1).tensors,
        .metrics = {{"loss", losses_.at(context.task().round - 1)}, {"first", data.tensors.at(0).values<float>()[0]}}};
  }

 private:
  std::vector<double> losses_;
  std::size_t classes_;
};

/// Makes a site slower, and changes nothing.
class Slow final : public Filter {
 public:
  explicit Slow(Options& options) : delay_(options.required<Duration>("delay", "how long it takes")) {}

  Payload process(Payload payload, Context& context) override {
    context.run_abort().wait_for(delay_);
    return payload;
  }

 private:
  Duration delay_;
};

/// Appends a digit to each value, so that the model spells out which filters it passed, in order.
class Digit final : public Filter {
 public:
  explicit Digit(Options& options) : digit_(options.required<float>("digit", "what is appended")) {}

  Payload process(Payload payload, Context& /*context*/) override {
    if (payload.kind == PayloadKind::metrics) return payload;
    for (float& value : payload.tensors.at(0).mutable_values<float>()) value = (value * 10) + digit_;
    return payload;
  }

 private:
  float digit_;
};

class Notebook final : public Component {
 public:
  explicit Notebook(Options& options)
      : folder_(options.required<std::string>("folder", "gets a file for each participant")) {}
  void write(const std::string& who, const std::string& line) const {
    std::ofstream(folder_ + "/" + who, std::ios::app) << line << '\n';
  }

 private:
  std::string folder_;
};

/// Writes each event into the shared component "notes", with what the peer has made public.
class Events final : public Handler {
 public:
  void on_event(Event event, Context& context) override {
    const std::string who = context.on_server() ? "server" : context.site();
    if (event == Event::start_run) {
      context.set("greeting", "hello from " + who, {.is_public = true, .lifetime = Lifetime::run});
      context.set("secret", "hidden", {.lifetime = Lifetime::run});
    }
    std::string line(to_string(event));
    if (context.on_server() && !context.site().empty()) line += " " + context.site();
    if (event == (context.on_server() ? Event::after_task_result_filter : Event::before_task_execution))
      for (const auto& [key, value] : context.peer()) line += " " + key + "=" + to_string(value);
    context.component<Notebook>("notes").write(who, line);
  }
};

/// One tensor whose values count up to a prime and begin again, so that a misplaced block shows.
class Ramp final : public Model {
 public:
  explicit Ramp(Options& options) : values_(options.required<std::int64_t>("values", "how many")) {}

  std::vector<Tensor> initial_weights(Context& /*context*/) override {
    Tensor tensor = Tensor::allocate("t0", DType::f32, {values_});
    int next = 0;
    for (float& value : tensor.mutable_values<float>())
      value = static_cast<float>(std::exchange(next, next == 9'999'990 ? 0 : next + 1));
    return {tensor};
  }

 private:
  std::int64_t values_;
};

/// Takes the first site's model.
class First final : public Aggregator {
 public:
  Payload aggregate(const Payload& model, const std::vector<Result>& results, Context& /*context*/) override {
    return apply_update(model, results.front().payload);
  }
};

}  // namespace
}  // namespace muster::test

MUSTER_PLUGIN(registry) {
  registry.add<muster::test::Faulty>("probe.faulty");
  registry.add<muster::test::Counter>("probe.counter");
  registry.add<muster::test::Reader>("probe.reader");
  registry.add<muster::test::Pull>("probe.pull");
  registry.add<muster::test::Scores>("probe.scores");
  registry.add<muster::test::Slow>("probe.slow");
  registry.add<muster::test::Digit>("probe.digit");
  registry.add<muster::test::Notebook>("probe.notebook");
  registry.add<muster::test::Events>("probe.events");
  registry.add<muster::test::Ramp>("probe.ramp");
  registry.add<muster::test::First>("probe.first");
}
