#include "simulation/simulated_site.hpp"

#include "core/tensor/payload_codec.hpp"

namespace muster::test {

void SimulatedSite::start(bool power_lost) {
  task.reset();
  unsent.reset();
  disk.restart(power_lost);
  const std::filesystem::path workspace = "/site";
  const std::filesystem::path ledger = ledger_folder(workspace, name) / "ledger.json";
  witness_.site_started(name, disk.exists(ledger) ? std::string(disk.read(ledger).text()) : "");
  pipeline_.emplace(PipelineSetup{.run = {.job = job_.info("job"), .site = name, .components = job_.site},
                                  .state_folder = workspace / "jobs" / "job" / "state" / name,
                                  .release = {.job = &job_, .workspace = workspace, .disk = &disk}},
                    catalog_, static_cast<Channel&>(*this));
  pipeline_->start();
}

void SimulatedSite::work() {
  pipeline_->process(*std::exchange(task, std::nullopt), [] { return false; }, {});
}

bool SimulatedSite::send(const Cleared& result, const std::stop_token& /*stop*/) {
  const Answer& answer = result.answer();
  if (disk.dead()) return false;
  if (const Metadata meta = decode_entries(answer.message.head().meta()); meta.contains("draw"))
    witness_.released(name, get<std::int64_t>(meta, "draw"));
  unsent = {answer, origin};
  return true;
}

void SimulatedSite::report(const proto::Report& report) {
  for (const auto& leave : report.leaves()) witness_.require(disk.dead(), name + " left the job: " + leave.cause());
}

}  // namespace muster::test
