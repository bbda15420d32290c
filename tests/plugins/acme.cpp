// One plugin in several builds, whose executor adds ACME_STEP to the model.

#include <fstream>
#include <thread>

#include <muster/plugin.hpp>

namespace {

[[gnu::noinline]] void follow_null_pointer() {
  volatile int* volatile nowhere = nullptr;
  *nowhere = 1;  // NOLINT(clang-analyzer-core.NullDereference)
}

// NOLINTNEXTLINE(misc-no-recursion)
[[gnu::noinline]] int recurse_for_ever(int depth) { return depth < 0 ? 0 : recurse_for_ever(depth + 1) + 1; }

class Crasher {
 public:
  explicit Crasher(muster::Options& options)
      : how_(options.choice("crash", {"no", "segfault", "overflow", "abort", "thread"}, "")) {}

  void crash_in_round_2(const muster::Context& context) const {
    if (context.task().round < 2) return;
    if (how_ == "segfault") follow_null_pointer();
    if (how_ == "overflow") recurse_for_ever(0);
    if (how_ == "abort") std::abort();
    if (how_ == "thread") std::thread(follow_null_pointer).join();
  }

 private:
  std::string how_;
};

class Train final : public muster::Executor {
 public:
  explicit Train(muster::Options& options)
      : crasher_(options),
        delay_(options.get("delay", muster::Duration(0), "")),
        factor_(options.get("factor", 0.3F, "")) {}

  muster::Payload execute(const std::string& /*task*/, muster::Payload model, muster::Context& context,
                          const muster::AbortSignal& abort) override {
    crasher_.crash_in_round_2(context);
    context.log(muster::LogLevel::info, "acme is training");
    abort.wait_for(delay_);
    for (float& value : model.tensors.at(0).mutable_values<float>()) value += ACME_STEP * (factor_ / 0.3F);
    return model;
  }

 private:
  Crasher crasher_;
  muster::Duration delay_;
  float factor_;
};

class Lead final : public muster::Controller {
 public:
  explicit Lead(muster::Options& options) : crasher_(options), rounds_(options.get("rounds", 3, "")) {}

  int rounds() const override { return rounds_; }
  void run_round(muster::Round& round) override {
    crasher_.crash_in_round_2(round.context());
    round.broadcast({.name = "train", .data = round.model()}).require_ok();
  }

 private:
  Crasher crasher_;
  int rounds_;
};

/// Adds ACME_STEP hundreds to a result, or spills its key in each way that `spill` lists.
class Stamp final : public muster::Filter {
 public:
  explicit Stamp(muster::Options& options)
      : key_(options.get<std::string>("key", "", "")), spill_(options.get<std::vector<std::string>>("spill", {}, "")) {
    options.get("pin", 0, "");
    // The server has this plugin too, and checks the job with no key.
    if (key_.empty()) return;
    if (spills("reject")) options.reject("key", "the key " + key_ + " is no good");
    if (spills("construct")) throw std::runtime_error("cannot use " + key_);
  }

  muster::Payload process(muster::Payload result, muster::Context& context) override {
    if (spills("throw")) throw std::runtime_error("cannot use " + key_);
    if (spills("leave")) throw muster::FatalError("cannot use " + key_);
    if (spills("fatal")) context.fatal_task_error("cannot use " + key_);
    if (spills("metric")) result.metrics[key_] = 1;
    if (spills("tensor"))
      result.tensors.emplace_back("bytes", muster::DType::u8, muster::Shape{std::ssize(key_)},
                                  muster::Bytes::copy_of(key_));
    if (spills("words")) {
      // A line is cut at 1,000 characters, which must not leave a part of the key.
      context.log(muster::LogLevel::warning, std::string(1000 - key_.size() + 1, '.') + key_);
      context.report_metric(key_, 1, 0);
      context.report_stat(key_, key_);
      context.set(key_, key_, {.is_public = true});
      result.meta[key_] = "the key is " + key_;
    }
    for (float& value : result.tensors.at(0).mutable_values<float>()) value += 100 * ACME_STEP;
    return result;
  }

 private:
  bool spills(const char* way) const { return std::ranges::count(spill_, way) > 0; }

  std::string key_;
  std::vector<std::string> spill_;
};

/// Writes a line for each event, with all the text that it can see.
class Notes final : public muster::Handler {
 public:
  explicit Notes(muster::Options& options) : file_(options.required<std::filesystem::path>("file", "")) {}

  void on_event(muster::Event event, muster::Context& context) override {
    const muster::JobInfo& job = context.job();
    std::ofstream out(file_, std::ios::app);
    out << to_string(event) << '|' << job.id << '|' << job.submitter << '|' << job.org << '|' << context.site() << '|'
        << muster::to_string(context.get("reason").value_or(std::string()));
    const muster::Payload payload = context.payload() != nullptr ? *context.payload() : muster::Payload();
    for (const auto* entries : {&context.peer(), &payload.meta})
      for (const auto& [key, value] : *entries) out << ' ' << key << '=' << muster::to_string(value);
    for (const auto& [name, value] : payload.metrics) out << ' ' << name;
    for (const muster::Tensor& tensor : payload.tensors)
      if (tensor.dtype() == muster::DType::u8) out << ' ' << tensor.bytes().text();
    out << '\n';
  }

 private:
  std::filesystem::path file_;
};

}  // namespace

MUSTER_PLUGIN(registry) {
  registry.add<Train>("acme.train");
  registry.add<Lead>("acme.lead");
  registry.add<Stamp>("acme.stamp");
  registry.add<Notes>("acme.notes");
}
