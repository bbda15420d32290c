#pragma once

#include <deque>
#include <functional>
#include <mutex>

#include "core/base/file.hpp"
#include "core/tensor/payload_codec.hpp"
#include "site/site_config.hpp"
#include "site/worker/worker.hpp"
#include "support/samples.hpp"

namespace muster::test {

/// A real Worker for site-1 of job "j", whose server, clock and components are a test's own functions.
class ScriptedSite : public Channel {
 public:
  using Step = std::function<Payload(Payload, Context&)>;
  static constexpr Duration fetch_interval{5000};

  ScriptedSite() { current = this; }

  /// Queues the task "train".
  proto::Task& add_task(const Payload& data = weights({1}), int round = 1) {
    Fetched& fetched =
        replies.emplace_back(Fetched{.tensors = encode_tensors(data.tensors).joined(), .server = "server"});
    proto::Task& task = *fetched.reply.mutable_task();
    task.set_assignment(++assignments_);
    task.set_key("key " + std::to_string(assignments_));
    task.set_site("site-1");
    task.set_name("train");
    task.set_round(round);
    task.set_size(fetched.tensors.size());
    *task.mutable_head() = encode_head(data);
    task.mutable_peer()->set_job("j");
    task.mutable_peer()->set_sender("server");
    return task;
  }

  /// Runs until the replies are used up, when the server says end_run.
  void run(const std::string& more_result_filters = "") {
    catalog_.add<ScriptedExecutor>("test.executor");
    catalog_.add<ScriptedFilter>("test.filter");
    catalog_.add<Recorder>("test.recorder");
    job_ = parse_job(
        "name: j\nserver: {controllers: [{type: fedavg}]}\nsite:\n  executors: [{tasks: ['tr*'], type: "
        "test.executor}]\n"
        "  handlers: [{type: test.recorder}]\n  task_data_filters: [{type: test.filter, data: true}]\n"
        "  task_result_filters: [{type: test.filter, data: false}, " +
            more_result_filters + "]",
        "", {});
    worker.add_site({.run = {.job = {"j", "j"}, .site = "site-1", .components = job_.site},
                     .state_folder = folder.path(),
                     .release = {.job = &job_, .policy = policy}},
                    catalog_);
    worker.run();
  }

  void tell(std::string_view topic, const std::vector<std::uint64_t>& assignments = {}) {
    proto::SideMessage message;
    message.set_topic(topic);
    message.mutable_assignments()->Assign(assignments.begin(), assignments.end());
    worker.on_message(message);
  }

  std::string status(std::size_t index = 0) const {
    return std::string(to_string(static_cast<Status>(sent.at(index).message.status())));
  }
  Payload result(std::size_t index = 0) const {
    return decode_payload(sent.at(index).message.head(), sent.at(index).tensors.joined());
  }

  Fetched fetch(const std::stop_token& /*stop*/) override {
    if (before_fetch) before_fetch();
    Fetched next;
    if (replies.empty())
      next.reply.set_end_run("done");
    else
      next = std::move(replies.front()), replies.pop_front();
    return next;
  }
  bool send(const Cleared& result, const std::stop_token& /*stop*/) override {
    sent.push_back(result.answer());
    return true;
  }
  void pause(Duration time, const std::stop_token& /*stop*/) override { pauses.push_back(time.count()); }
  void report(const proto::Report& report) override {
    const std::scoped_lock lock(mutex_);
    reported.MergeFrom(report);
  }

  std::function<Payload(Payload, Context&, const AbortSignal&)> execute = [](Payload data, Context&,
                                                                             const AbortSignal&) { return data; };
  Step data_filter = [](Payload payload, Context&) { return payload; };
  Step result_filter = data_filter;
  std::function<void(Event, Context&)> listen;
  std::function<void()> before_fetch;
  SitePolicy policy;

  std::deque<Fetched> replies;
  std::vector<Answer> sent;
  std::vector<std::int64_t> pauses;
  proto::Report reported;
  Names events;
  TemporaryFolder folder;

 private:
  static inline ScriptedSite* current = nullptr;

  struct ScriptedExecutor final : Executor {
    Payload execute(const std::string& /*task*/, Payload data, Context& context, const AbortSignal& abort) override {
      return current->execute(std::move(data), context, abort);
    }
  };
  struct ScriptedFilter final : Filter {
    explicit ScriptedFilter(Options& options) : on_data(options.required<bool>("data", "")) {}
    Payload process(Payload payload, Context& context) override {
      return (on_data ? current->data_filter : current->result_filter)(std::move(payload), context);
    }
    bool on_data;
  };
  struct Recorder final : Handler {
    void on_event(Event event, Context& context) override {
      if (const std::scoped_lock lock(current->mutex_); true) current->events.emplace_back(to_string(event));
      if (current->listen) current->listen(event, context);
    }
  };

  std::mutex mutex_;
  std::uint64_t assignments_ = 0;
  Catalog catalog_;
  JobSpec job_;

 public:
  Worker worker{*this, fetch_interval, {}};
};

}  // namespace muster::test
