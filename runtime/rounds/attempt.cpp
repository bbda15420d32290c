#include "rounds/attempt.hpp"

namespace muster {

Attempt run_attempt(const RoundHost& host, const TaskInfo& info, Members members) {
  Attempt attempt;
  proto::RoundRecord& record = attempt.record;
  record.set_sequence(host.committed.stored.sequence() + 1);
  record.set_controller(info.controller);
  record.set_round(info.round);
  record.set_attempt(info.attempt);
  {
    OpenRound round(host, info, std::move(members));
    try {
      host.run.fire(Event::round_start, round.context());
      host.controller.run_round(round);
      host.run.fire(Event::round_end, round.context());
      host.check_in();
      record.set_ok(true);
    } catch (const RoundFailed& failure) {
      record.set_reason(failure.what());
      attempt.skips = dynamic_cast<const RoundSkipped*>(&failure) != nullptr;
    } catch (const RoundCancelled&) {
      throw;
    } catch (...) {
      record.set_reason(fmt::format("round {} failed at {}: {}", info.round, host.place, current_error()));
      attempt.fatal = true;
    }
    round.describe_in(record);
    attempt.next = std::move(round.state());
    attempt.contributions = std::move(round.contributions());
    attempt.finishes_early = round.finishes_early();
  }
  if (!record.ok()) host.broker.drop_attempt(info);
  return attempt;
}

}  // namespace muster
