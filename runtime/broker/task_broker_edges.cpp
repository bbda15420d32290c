// The exchange's part in edges: it hands an edge the assignments of all sites below it, and at an edge holds those
// that came from above.

#include "broker/task_broker.hpp"
#include "wire/routes.hpp"

namespace muster {

proto::Seats Exchange::gather_seats(const std::string& edge, const std::set<std::uint64_t>& holding) {
  proto::Seats reply;
  reply.set_over(closed_.has_value());
  reply.set_wants_attendance(!closed_ && !attended_.contains(edge));
  for (const std::uint64_t id : holding)
    if (closed_ || board_.find(id) == nullptr) reply.add_withdrawn(id);
  if (closed_) return reply;
  std::set<std::uint64_t> fresh;
  for (const std::string& speaker : roster_.carried_by(edge))
    std::ranges::copy_if(board_.open_for(speaker), std::inserter(fresh, fresh.end()), [&](std::uint64_t id) {
      const Assignment& open = *board_.find(id);
      return !holding.contains(id) && (open.fetched || !open.places || !roster_.lost(open.site));
    });
  const auto task = fresh.empty() ? nullptr : board_.find(*fresh.begin())->task;
  for (const std::uint64_t id : fresh)
    if (const Assignment* open = board_.find(id); open != nullptr && open->task == task)
      address(*reply.add_seats(), board_.hand_over(id));
  if (task) *reply.mutable_task() = task->message;
  return reply;
}

Outgoing Exchange::seats(const std::string& edge, const proto::SeatsRequest& request, const Incoming& message,
                         const std::stop_token& stop) {
  const std::set holding(request.holding().begin(), request.holding().end());
  std::unique_lock lock(mutex_);
  proto::Seats reply;
  for (const Instant end = Clock::now() + hold_for(request.fetch().hold_ms());;) {
    if (!seats_news_.wait_until(lock, stop, end, [this] { return posting_ == 0; }) || message.abandoned()) break;
    const std::uint64_t seen = seats_version_;
    reply = gather_seats(edge, holding);
    if (reply.ByteSizeLong() > 0 || !seats_news_.wait_until(lock, stop, end, [&] { return seats_version_ != seen; }))
      break;
  }
  if (reply.seats().empty()) return {reply.SerializeAsString()};
  return with_tensors(reply.SerializeAsString(), *board_.find(reply.seats(0).assignment())->task, request.fetch());
}

void Exchange::attend(const std::string& edge, const std::vector<std::string>& joined) {
  const std::scoped_lock lock(mutex_);
  attended_.insert(edge);
  for (const std::string& speaker : joined)
    if (attendance_.invited.contains(speaker)) join(speaker);
  seats_changed();
}

void Exchange::seats_changed() {
  ++seats_version_;
  if (posting_ == 0) seats_news_.notify_all();
}

Exchange::Posting::Posting(Exchange& exchange) : exchange_(exchange) {
  const std::scoped_lock lock(exchange_.mutex_);
  ++exchange_.posting_;
}

Exchange::Posting::~Posting() {
  const std::scoped_lock lock(exchange_.mutex_);
  if (--exchange_.posting_ == 0) exchange_.seats_news_.notify_all();
}

std::vector<Arrival> Exchange::take_relayed(Instant deadline, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  news_.wait_until(lock, stop, deadline, [this] { return !relayed_.empty(); });
  return std::exchange(relayed_, {});
}

void Exchange::relay(const std::vector<Arrival>& arrivals) {
  const std::scoped_lock lock(mutex_);
  relayed_.insert(relayed_.end(), arrivals.begin(), arrivals.end());
  news_.notify_all();
}

void Exchange::admit(const std::string& speaker) {
  const std::scoped_lock lock(mutex_);
  attendance_.invited.insert(speaker);
}

std::string Exchange::site_of(std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  const Assignment* assignment = board_.find(id);
  return assignment != nullptr ? assignment->site : "";
}

void Exchange::abort_at(const std::string& site, std::uint64_t origin) {
  const std::scoped_lock lock(mutex_);
  for (const std::uint64_t id : board_.open_for(roster_.speaker_of(site)))
    if (const Assignment& open = *board_.find(id); open.site == site && (open.origin == origin || open.origin == 0))
      send_abort(open);
}

}  // namespace muster
