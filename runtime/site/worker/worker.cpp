#include "site/worker/worker.hpp"

#include <muster/text.hpp>

#include "core/base/machine_fault.hpp"
#include "core/tensor/payload_codec.hpp"
#include "site/release/report_release.hpp"
#include "wire/routes.hpp"

namespace muster {

void Worker::add_site(PipelineSetup setup, Catalog& catalog) {
  const std::string site = setup.run.site;
  try {
    sites_.emplace(site, std::make_unique<TaskPipeline>(std::move(setup), catalog, channel_));
    time_to_end_ = std::min<Duration>(time_to_end_ + sites_.at(site)->time_to_end(), std::chrono::days(365));
  } catch (...) {
    if (is_machine_fault()) throw;
    log_.error("{} cannot build its components: {}", site, current_error());
    channel_.report(leave_for_error(site));
  }
}

void Worker::run() {
  try {
    for (const auto& [name, site] : sites_) site->start();
    proto::Report report;
    report.set_ready(true);
    report.set_ms_to_end(time_to_end_.count());
    channel_.report(report);
    fetch_and_answer();
  } catch (...) {
    stop(current_error());
    end_runs();
    throw;
  }
  stop("the run has ended");
  end_runs();
}

void Worker::fetch_and_answer() {
  const std::stop_token stop = stop_.get_token();
  const auto left = [](const auto& site) { return site.second->leave_cause().has_value(); };
  while (!stop.stop_requested() && !std::ranges::all_of(sites_, left)) {
    const Fetched fetched = channel_.fetch(stop);
    const proto::FetchReply& reply = fetched.reply;
    if (reply.has_end_run()) return;
    if (!reply.has_task()) {
      channel_.pause(reply.try_again().has_wait_ms() ? Duration(reply.try_again().wait_ms()) : fetch_interval_, stop);
      continue;
    }
    if (reply.task().retunes() != retunes_) {
      proto::Report report;
      report.set_needs_retunes(reply.task().retunes());
      return channel_.report(report);
    }
    process(fetched);
  }
}

void Worker::process(const Fetched& fetched) {
  const proto::Task& task = fetched.reply.task();
  const auto site = sites_.find(task.site());
  // A site that could not start has said so, and the server will take the task back once it has heard.
  if (site == sites_.end()) return channel_.pause(Duration(20), stop_.get_token());
  const auto set_busy = [this](TaskPipeline* pipeline) {
    const std::scoped_lock lock(mutex_);
    busy_ = pipeline;
  };
  const auto aborted_early = [&] {
    const std::scoped_lock lock(mutex_);
    return std::ranges::find(aborted_, task.assignment()) != aborted_.end();
  };
  set_busy(site->second.get());
  site->second->process(fetched, aborted_early, stop_.get_token());
  set_busy(nullptr);
  if (site->second->leave_cause()) site->second->end();
}

void Worker::stop(const std::string& cause) {
  if (const std::scoped_lock lock(mutex_); !stopped_at_) stopped_at_ = Clock::now();
  stop_.request_stop();
  for (const auto& [name, site] : sites_) site->interrupt(cause);
}

void Worker::end_runs() {
  for (const auto& [name, site] : sites_) site->end();
}

std::optional<Instant> Worker::held_up_since() const {
  const std::scoped_lock lock(mutex_);
  const auto aborted = busy_ != nullptr ? busy_->aborted_since() : std::nullopt;
  if (aborted || !stopped_at_) return aborted;
  return *stopped_at_ + time_to_end_;
}

void Worker::on_message(const proto::SideMessage& message) {
  if (message.topic() == topic::end_run)
    stop("the run has ended");
  else if (message.topic() == topic::abort_task)
    abort_tasks(message);
  else if (message.topic() != topic::notice)
    answer_question(message);
  else if (message.body_size() > 0)
    log_.warning("the server says: {}", message.body(0).text());
}

void Worker::abort_tasks(const proto::SideMessage& message) {
  std::unique_lock lock(mutex_);
  aborted_.insert(aborted_.end(), message.assignments().begin(), message.assignments().end());
  while (aborted_.size() > 64) aborted_.pop_front();
  TaskPipeline* busy = busy_;
  lock.unlock();
  if (busy == nullptr) return;
  busy->abort_task("the task was aborted", {message.assignments().begin(), message.assignments().end()});
}

void Worker::answer_question(const proto::SideMessage& message) {
  proto::Report report;
  for (const auto& [name, site] : sites_) site->answer(message, report);
  channel_.report(report);
}

}  // namespace muster
