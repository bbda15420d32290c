#include "rounds/attempt_journal.hpp"

#include "core/tensor/payload_codec.hpp"

namespace muster {

void AttemptJournal::offered(const std::string& site, const std::string& task, bool competes) {
  offers_[site] = {task, time_.now()};
  if (!competes) sites_.try_emplace(site);
}

void AttemptJournal::offer_ended(const std::string& site) {
  constexpr int max_spans = 16;
  const auto offer = offers_.extract(site);
  if (!offer || !sites_.contains(site)) return;
  const auto since_start = [this](Instant time) {
    return std::chrono::duration<float, std::milli>(time - began_).count();
  };
  auto& spans = *sites_[site].mutable_spans();
  if (spans.size() < max_spans) {
    spans.Add()->set_task(offer.mapped().first.substr(0, 100));
    spans.rbegin()->set_begin(since_start(offer.mapped().second));
  }
  spans.rbegin()->set_end(since_start(time_.now()));
}

void AttemptJournal::answered(const Result& result, bool late) {
  if (result.ok()) ++accepted_;
  if (late)
    late_.insert(result.site);
  else
    count(result);
}

void AttemptJournal::aggregated(const Result& result) {
  if (late_.erase(result.site) > 0) count(result);
}

void AttemptJournal::count(const Result& result) {
  proto::RoundRecord::Site& site = sites_[result.site];
  site.set_trained(site.trained() ||
                   (result.ok() && result.payload.kind != PayloadKind::metrics && result.payload.weight_in_mean() > 0));
  if (result.status == Status::sat_out) {
    if (site.status().empty()) site.set_status(to_string(result.status));
    return;
  }
  // A site's entry shows its first result, unless a later one has failed.
  if (result.ok() && !site.status().empty() && site.status() != to_string(Status::sat_out)) return;
  site.set_status(to_string(result.status));
  site.set_cause(result.cause);
  if (result.ok()) site.set_samples(result.payload.samples);
}

void AttemptJournal::warned(const std::string& site, const std::string& sentence) {
  proto::RoundRecord::Site& entry = sites_[site];
  if (entry.warnings_size() < 8 && std::ranges::count(entry.warnings(), sentence) == 0) entry.add_warnings(sentence);
}

void AttemptJournal::fell_away(const std::string& site) {
  sites_[site].set_trained(false);
  if (sites_[site].status() == to_string(Status::ok)) sites_[site].clear_status();
}

void AttemptJournal::dropped(const std::string& site) {
  sites_[site].set_trained(false);
  sites_[site].set_status("stale");
}

void AttemptJournal::record_site(const std::string& site, const std::string& group, const Metrics& metrics,
                                 std::int64_t samples) {
  auto& groups = *sites_[site].mutable_metrics();
  const auto old = std::ranges::find(groups, group, &proto::MetricGroup::name);
  auto& own = old == groups.end() ? *groups.Add() : *old;
  own = encode_groups({{group, metrics}})[0];
  own.set_samples(samples);
}

void AttemptJournal::write(proto::RoundRecord& record, Traffic traffic, const std::set<std::string>& averaged) {
  while (!offers_.empty()) offer_ended(std::string(offers_.begin()->first));
  record.set_text(text_.substr(0, 100'000));
  record.set_bytes_down(traffic.bytes_down);
  record.set_bytes_up(traffic.bytes_up);
  record.set_saved_down(traffic.saved_down);
  record.set_saved_up(saved_up_);
  record.set_duration_ms(std::chrono::duration<double, std::milli>(time_.now() - began_).count());
  record.set_ended_at(std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count());
  record.mutable_joins()->set_accepted(traffic.joins);
  record.mutable_joins()->mutable_refused()->insert(traffic.refused_joins.begin(), traffic.refused_joins.end());
  record.mutable_fetches()->set_accepted(traffic.fetches);
  record.mutable_results()->set_accepted(accepted_);
  if (refused_ > 0) traffic.refused_results["contents"] = refused_;
  record.mutable_results()->mutable_refused()->insert(traffic.refused_results.begin(), traffic.refused_results.end());
  for (const auto& [name, seen] : sites_) {
    auto& site = *record.add_sites() = seen;
    site.set_name(name);
    if (notes_.contains(name)) *site.mutable_notes() = encode_entries(notes_[name]);
    if (site.status().empty()) site.set_status(late_.contains(name) ? "late" : "no_result");
  }
  *record.mutable_metrics() = encode_groups(metrics_, averaged);
  for (const auto& [name, rounds] : edges_) *record.add_edges() = rounds;
}

}  // namespace muster
