#include "rounds/dispatch.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <muster/text.hpp>
#include <muster/update.hpp>

namespace muster {
namespace {

class Broadcast final : public Dispatch {
 public:
  Broadcast(Start start, BroadcastOptions options)
      : Dispatch(std::move(start), options.timeout), options_(std::move(options)) {}

 private:
  std::size_t asked() const { return options_.first_come.value_or(options_.sites.size()); }
  std::size_t needed() const { return quorum(options_.min_responses.value_or(asked()), asked()); }
  std::size_t still_needed() const override { return needed() - std::min(needed(), good_); }

  void begin(Instant now) {
    if (needed() > options_.sites.size()) return;
    if (options_.first_come)
      offer_to_first(options_.sites, *options_.first_come);
    else
      for (const std::string& site : options_.sites) offer(site);
    timer = join_by_ = after(now, options_.join_window);
  }

  void close_window() {
    timer = grace_until_;
    join_by_ = Instant::max();
    for (const std::string& site : std::set(awaited))
      if (offers.withdraw_unless_fetched(site)) pass_over(site);
  }

  void step(Instant now) override {
    if (!std::exchange(offered_, true)) begin(now);
    const std::size_t needed = this->needed();
    const std::size_t good = good_ = outcome().results.size();
    if (options_.first_come &&
        good + outcome().failures.size() + outcome().sat_out.size() + awaited.size() > *options_.first_come)
      forget_closed();
    if (now >= join_by_) close_window();
    if (good + awaited.size() < needed || (!options_.tolerates_errors && !outcome().failures.empty()))
      return end(Ending::too_few_responses);
    if (awaited.empty()) return end(Ending::completed);
    if (good < needed) return;
    grace_until_ = std::min(grace_until_, now + options_.grace);
    timer = std::min(join_by_, grace_until_);
    if (now >= deadline() ||
        std::ranges::all_of(awaited, [this](const std::string& site) { return offers.lost(site); }))
      end(Ending::enough_responses);
  }

  BroadcastOptions options_;
  std::size_t good_ = 0;
  Instant join_by_ = Instant::max();
  Instant grace_until_ = Instant::max();
  bool offered_ = false;
};

class SendToAny final : public Dispatch {
 public:
  SendToAny(Start start, SendOptions options)
      : Dispatch(std::move(start), options.timeout), sites_(std::move(options.sites)) {}

 private:
  void step(Instant /*now*/) override {
    if (!std::exchange(offered_, true)) offer_to_first(sites_, 1);
    forget_closed();
    // A failure may be that of a site that left before anyone fetched the task, and then the rest still can.
    if (!outcome().results.empty()) return end(Ending::completed);
    const auto sat_out = [this](const std::string& site) {
      return std::ranges::count(outcome().sat_out, site, &Result::site) > 0;
    };
    if (awaited.empty() && outcome().failures.empty() && std::erase_if(sites_, sat_out) > 0) offer_to_first(sites_, 1);
    if (awaited.empty()) return end(Ending::too_few_responses);
    const auto lost = [this](const std::string& site) { return offers.lost(site); };
    if (awaited.size() > 1 || !lost(*awaited.begin()) || std::ranges::all_of(sites_, lost)) return;
    const std::string taker = *awaited.begin();
    offers.withdraw(taker);
    pass_over(taker);
    std::erase(sites_, taker);
    offer_to_first(sites_, 1);
  }

  std::vector<std::string> sites_;
  bool offered_ = false;
};

/// Visits sites one at a time.
class SequentialDispatch final : public Dispatch {
 public:
  SequentialDispatch(Start start, RelayOptions options, bool relays)
      : Dispatch(std::move(start), options.timeout), options_(std::move(options)), relays_(relays) {
    if (relays_) outcome().relayed = data;
  }

 private:
  bool keeps_order() const override { return true; }
  std::size_t needed() const { return quorum(options_.min_responses, options_.sites.size()); }

  void accepted(const Result& result) override {
    if (!relays_) return;
    const PayloadKind kind = result.payload.kind;
    if (data.kind == PayloadKind::weights && (kind == PayloadKind::weights || kind == PayloadKind::weight_diff)) {
      const Payload before = std::exchange(data, apply_update(data, result.payload));
      mend_variances(before, data.tensors);
    } else {
      data = result.payload;
    }
    outcome().relayed = data;
  }

  void step(Instant now) override {
    if (!awaited.empty() && !give_up(*awaited.begin(), now)) return;
    const std::size_t good = outcome().results.size();
    const bool over = next_ == options_.sites.size() || (!relays_ && good + outcome().failures.size() > 0);
    if (good + (over ? 0 : options_.sites.size() - next_) < needed()) return end(Ending::too_few_responses);
    if (over) return end(Ending::completed);
    offer(options_.sites[next_++]);
    fetch_by_ = after(now, options_.assignment_timeout);
    answer_by_ = after(now, options_.result_timeout);
    timer = std::min(fetch_by_, answer_by_);
  }

  bool give_up(std::string site, Instant now) {  // NOLINT(performance-unnecessary-value-param): it outlives its entry
    const bool dispensable = outcome().results.size() + (options_.sites.size() - next_) >= needed();
    bool withdrawn = false;
    if (now >= answer_by_ || (dispensable && offers.lost(site))) {
      offers.withdraw(site);
      withdrawn = true;
    } else if (now >= fetch_by_) {
      withdrawn = offers.withdraw_unless_fetched(site);
      fetch_by_ = Instant::max();
      timer = answer_by_;
    }
    if (withdrawn) pass_over(site);
    return withdrawn;
  }

  RelayOptions options_;
  bool relays_;
  std::size_t next_ = 0;
  Instant fetch_by_;
  Instant answer_by_;
};

}  // namespace

std::unique_ptr<Dispatch> Dispatch::broadcast(Start start, BroadcastOptions options) {
  std::ranges::sort(options.sites);
  options.sites.erase(std::ranges::unique(options.sites).begin(), options.sites.end());
  return std::make_unique<Broadcast>(std::move(start), std::move(options));
}

std::unique_ptr<Dispatch> Dispatch::send(Start start, SendOptions options) {
  if (!options.assignment_timeout) return std::make_unique<SendToAny>(std::move(start), std::move(options));
  return std::make_unique<SequentialDispatch>(
      std::move(start),
      RelayOptions{
          .sites = options.sites, .assignment_timeout = options.assignment_timeout, .timeout = options.timeout},
      false);
}

std::unique_ptr<Dispatch> Dispatch::relay(Start start, RelayOptions options) {
  return std::make_unique<SequentialDispatch>(std::move(start), std::move(options), true);
}

Dispatch::Dispatch(Start start, std::optional<Duration> timeout)
    : offers(start.offers),
      data(std::move(start.data)),
      label_(std::move(start.label)),
      timeout_(after(start.now, timeout)) {}

void Dispatch::offer(const std::string& site) {
  if (!ended_ && awaited.insert(site).second) offers.offer(site, data);
}

void Dispatch::offer_to_first(const std::vector<std::string>& sites, std::size_t places) {
  awaited.insert(sites.begin(), sites.end());
  offers.offer_to_first({awaited.begin(), awaited.end()}, data, places);
}

void Dispatch::forget_closed() {
  std::erase_if(awaited, [this](const std::string& site) { return !offers.is_open(site); });
}

std::vector<std::string> Dispatch::held_up_by(const std::function<bool(const std::string& site)>& gone) const {
  std::vector<std::string> lost;
  std::ranges::copy_if(awaited, std::back_inserter(lost), gone);
  if (awaited.size() - lost.size() >= still_needed()) lost.clear();
  return lost;
}

std::size_t Dispatch::quorum(std::size_t wanted, std::size_t asked) const {
  if (outcome_.sat_out.empty()) return wanted;
  return std::min(wanted, std::max<std::size_t>(asked - std::min(asked, outcome_.sat_out.size()), 1));
}

void Dispatch::pass_over(const std::string& site) {
  outcome_.silent.push_back(site);
  awaited.erase(site);
}

void Dispatch::take(Result result) {
  if (ended_ || awaited.erase(result.site) == 0) return;
  if (result.status == Status::sat_out) return outcome_.sat_out.push_back(std::move(result));
  if (result.ok()) accepted(result);
  (result.ok() ? outcome_.results : outcome_.failures).push_back(std::move(result));
}

void Dispatch::advance(Instant now) {
  if (!ended_) step(now);
  if (!ended_ && now >= timeout_) end(Ending::timed_out);
}

void Dispatch::cancel() { end(Ending::cancelled); }

void Dispatch::end(Ending ending) {
  if (std::exchange(ended_, true)) return;
  outcome_.ending = ending;
  if (!keeps_order()) std::ranges::sort(outcome_.results, {}, &Result::site);
  std::ranges::stable_sort(outcome_.failures, {}, &Result::site);
  std::ranges::sort(outcome_.sat_out, {}, &Result::site);
  // Sites cut short by another's failure are not to blame, so the reason is settled before they count as silent.
  if (ending == Ending::too_few_responses) outcome_.reason = explain();
  for (const std::string& site : std::exchange(awaited, {})) {
    if (ending == Ending::too_few_responses)
      offers.spare(site);
    else
      offers.withdraw(site);
    outcome_.silent.push_back(site);
  }
  if (ending != Ending::too_few_responses) outcome_.reason = explain();
  data = {};
}

std::string Dispatch::explain() const {
  constexpr std::size_t shown = 3;
  std::vector<std::string> parts;
  if (outcome_.ending == Ending::cancelled) parts.push_back(label_ + " was cancelled");
  for (const Result& failure : std::span(outcome_.failures).first(std::min(shown, outcome_.failures.size())))
    parts.push_back(describe_failure(failure, label_));
  if (outcome_.failures.size() > shown)
    parts.push_back(fmt::format("{} more sites failed", outcome_.failures.size() - shown));
  if (!outcome_.silent.empty() && outcome_.ending != Ending::cancelled)
    parts.push_back(fmt::format("{} did not answer {} in time", list_names(outcome_.silent), label_));
  if (outcome_.all_sat_out() && outcome_.ending == Ending::too_few_responses)
    parts.push_back(fmt::format("no site can answer {}; as for {}, {}", label_, outcome_.sat_out.front().site,
                                outcome_.sat_out.front().cause));
  if (parts.empty() && !outcome_.ok()) parts.push_back(label_ + " needs more sites than it was given");
  return fmt::to_string(fmt::join(parts, "; "));
}

std::string describe_failure(const Result& result, const std::string& label) {
  if (result.status == Status::refused)
    return fmt::format("the result of {} for {} was refused: {}", result.site, label, result.cause);
  return fmt::format("{} failed {} ({}): {}", result.site, label, to_string(result.status), result.cause);
}

}  // namespace muster
