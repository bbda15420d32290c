#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <muster/scoring.hpp>
#include <muster/text.hpp>

#include "core/job/option_value.hpp"
#include "core/learning/baselines.hpp"
#include "core/learning/score_files.hpp"

namespace muster {
namespace {

constexpr int scores_format = 1;
constexpr std::size_t most_subgroups = 100;

/// Sentences on what the figures lack.
std::vector<std::string> gaps_in(const Cards& cards, const Scoring::About& about, const Outcome& outcome) {
  std::vector<std::string> gaps;
  std::vector<std::string> cardless;
  for (const std::string& site : about.part.sites) {
    const auto declined = std::ranges::find(outcome.sat_out, site, &Result::site);
    if (declined != outcome.sat_out.end())
      gaps.push_back(fmt::format("The rows of {} are not in these figures: {}.", site, declined->cause));
    else if (std::ranges::count(outcome.results, site, &Result::site) == 0)
      gaps.push_back(fmt::format("The rows of {} are not in these figures: it gave no answer in time.", site));
    else if (!about.masked && !cards.empty() && !cards.by_site.contains(site))
      cardless.push_back(site);
  }
  if (cards.empty() && !Tally::pool(outcome.results))
    gaps.emplace_back(
        "The figures of all sites are means of the sites' own, by the weights that they have sent, and not those of "
        "the pooled rows.");
  if (!cardless.empty())
    gaps.push_back(fmt::format("The pooled figures are without {}, whose policy or executor sends no scorecard.",
                               list_names(cardless, 100)));
  for (std::size_t place = 0; place < cards.groups.size(); ++place) {
    std::vector<std::string> sites;
    for (const auto& [site, card] : cards.by_site)
      if (card[place].withheld) sites.push_back(site);
    if (!sites.empty() || cards.pooled[place].withheld)
      gaps.push_back(
          fmt::format("The subgroup {} is withheld{}, since it or another has fewer rows with or without the event "
                      "than min_count{}.",
                      cards.groups[place], sites.empty() ? "" : " at " + list_names(sites, 100),
                      cards.pooled[place].withheld ? "" : ", so its pooled figures are of the other sites"));
  }
  return gaps;
}

std::string headline_of(const std::string& name, const GroupSums& all, double threshold) {
  std::string text;
  for (const Figure& figure : figures_of(all))
    if (matches_any({"auc", "sensitivity", "specificity"}, figure.metric))
      text += fmt::format("  {} {:.3f} ({:.3f} to {:.3f})", figure.metric, figure.value, figure.low, figure.high);
  return fmt::format("{}: {} rows{} at the threshold {:.3g}\n", name, all.rows(), text, threshold);
}

}  // namespace

std::vector<std::string> all_sites(const Round& round) {
  std::vector<std::string> all;
  std::ranges::merge(round.sites(), round.external_sites(), std::back_inserter(all));
  return all;
}

std::vector<std::string> those_in(Round& round, const std::vector<std::string>& named) {
  if (named.empty()) return {};
  std::vector<std::string> sites = all_sites(round);
  for (const std::string& site : named)
    if (!std::ranges::binary_search(sites, site))
      round.warn(site +
                 " is named to score the model, and has not been in the job to do so; sites.required makes a job wait "
                 "for a site");
  std::erase_if(sites, [&](const std::string& site) { return std::ranges::count(named, site) == 0; });
  return sites;
}

ScoresModels::~ScoresModels() = default;

Scoring::Scoring(Options& options) {
  const auto threshold = options.optional<std::string>(
      "threshold",
      "the probability from which a row is predicted to have the event, by default 0.5; or val, to choose it there");
  chooses_threshold_ = threshold == "val";
  try {
    if (threshold && !chooses_threshold_)
      given_ = std::get<double>(parse_option_value({.type = OptionType::number, .range = {0, 1}}, *threshold));
  } catch (const InputError&) {
    options.reject("threshold",
                   fmt::format(R"("threshold" must be a probability from 0 to 1, such as 0.2, or val; it is "{:.50}")",
                               *threshold));
  }
  using Names = std::vector<std::string>;
  const char* help = "columns by whose categories the rows are also scored: a list, or each with its categories";
  if (options.is_mapping("subgroups")) {
    Options& listed = options.section("subgroups", help);
    for (const std::string& column : listed.keys()) {
      const Names& levels = subgroups_.emplace_back(column, listed.required<Names>(column, "its categories")).levels;
      if (std::set(levels.begin(), levels.end()).size() < levels.size())
        listed.reject(column, fmt::format("\"{}\" lists a category twice", column));
    }
  } else {
    for (const std::string& column : options.optional<Names>("subgroups", help).value_or(Names()))
      if (std::ranges::count(subgroups_, column, &Subgroups::column) == 0) subgroups_.push_back({column});
  }
}

bool Scoring::read_baselines(Options& controller) {
  const auto listed = controller.optional<std::vector<std::string>>(
      "baselines", "[local] has each site train a model of its own too, and compares them in baselines.csv");
  for (const std::string& kind : listed.value_or(std::vector<std::string>()))
    if (kind != "local")
      controller.reject("baselines", fmt::format("there is no baseline \"{}\"{}", kind, suggest(kind, {"local"})));
  return listed && !listed->empty();
}

std::vector<std::string> Scoring::columns() const {
  std::vector<std::string> names;
  std::ranges::transform(subgroups_, std::back_inserter(names), &Subgroups::column);
  return names;
}

std::vector<Subgroups> Scoring::subgroups(const DataSpec& data) const {
  std::vector<Subgroups> all = subgroups_;
  for (auto& [column, levels] : all) {
    if (levels.empty() && !data.categorical.contains(column))
      throw InputError(
          fmt::format("subgroups has \"{0}\", whose categories data.categorical does not list; give them, as in "
                      "subgroups: {{{0}: [A, B]}}",
                      column));
    if (levels.empty()) levels = data.categorical.at(column);
  }
  if (empty_card(all).size() > 1 + most_subgroups + all.size())
    throw InputError(fmt::format("subgroups can have at most {} categories in all", most_subgroups));
  return all;
}

Task Scoring::asking(Task task, const std::string& split, double threshold) {
  task.data.meta["split"] = split;
  task.data.meta[threshold_key] = threshold;
  return task;
}

double Scoring::choose_threshold(Round& round, const Outcome& val, bool masked) const {
  const std::vector<RocPoint> points = roc_of(Cards(val, subgroups(round.context().job().data), masked).pooled.front());
  if (!points.empty())
    return std::ranges::max(std::span(points).subspan(1), {},
                            [](const RocPoint& point) { return point.sensitivity + point.specificity; })
        .threshold;
  round.warn(
      "no threshold can be chosen on \"val\", for want of scores of rows with and without the event, so it is 0.5");
  return given_threshold();
}

Metrics Scoring::publish(Round& round, const About& about, const Outcome& outcome) const {
  const DataSpec& data = round.context().job().data;
  const Cards cards(outcome, subgroups(data), about.masked);
  if (cards.empty() && about.masked)
    throw SitesDeclined("the sites have fewer rows to score in all than the highest min_count among them");
  if (cards.empty() && is_asked_for())
    round.warn(
        fmt::format("threshold and subgroups have had no effect on \"{}\": they need a model of two classes, and sites "
                    "whose executors and policies send scorecards",
                    about.part.name));
  for (const Figure& figure : cards.empty() ? std::vector<Figure>() : figures_of(cards.pooled.front()))
    if (figure.metric == "auc" && figure.high < 0.5)
      round.warn(
          fmt::format("the model ranks the rows of \"{}\" worse than chance; see whether data.classes and the sites' "
                      "codes are as in training",
                      about.part.name));
  const std::string folder = "scores/" + about.part.name;
  save_score_tables(round, folder, cards, outcome.results);

  const std::vector<std::string> gaps = gaps_in(cards, about, outcome);
  const std::vector<std::string> external = round.external_sites();
  nlohmann::ordered_json json{{"format", scores_format},
                              {"split", about.part.split},
                              {"sites", nlohmann::json::object()},
                              {"model_chosen_by", about.chosen_by},
                              {"masked", about.masked},
                              {"baselines", about.has_baselines},
                              {"notes", gaps}};
  for (const Result& result : outcome.results)
    json["sites"][result.site] = {{"rows", result.payload.samples},
                                  {"external", std::ranges::count(external, result.site) > 0}};
  if (!cards.empty())
    json.update({{"event", data.classes.size() == 2 ? data.classes[1] : ""},
                 {"merged", std::ranges::any_of(cards.pooled.front().scores,
                                                [](const ScoreRow& bin) { return bin.first < bin.last; })},
                 {"threshold", about.threshold},
                 {"threshold_chosen_by", chooses_threshold_ ? "val" : ""}});
  round.save_file(folder + "/scores.json",
                  Bytes::copy_of(json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n"));

  if (cards.empty()) return pool_metrics(outcome.results);
  std::string shown = headline_of(folder, cards.pooled.front(), about.threshold);
  for (const std::string& gap : gaps) shown += "Note: " + gap + "\n";
  round.show(shown);
  Metrics pooled;
  for (const Figure& figure : figures_of(cards.pooled.front())) pooled[figure.metric] = figure.value;
  return pooled;
}

void Scoring::conclude(Round& round, const Examination& examination) const {
  const std::vector<ScoredPart>& parts = examination.parts;
  if (parts.empty()) return;
  double threshold = given_threshold();
  const auto score = [&](const ScoredPart& part) {
    return examination.ask(asking(examination.scoring, part.split, threshold), part.sites, false);
  };
  if (chooses_threshold_)
    threshold = choose_threshold(round, parts.front().split == "val" ? score(parts.front()) : Outcome(), false);
  std::vector<Result> compared;
  for (const ScoredPart& part : parts) {
    const bool is_last_split = part.split == parts.back().split;
    if (!is_last_split && !chooses_threshold_) continue;
    const Outcome outcome = score(part);
    if (examination.on_scores) examination.on_scores(part, outcome.results);
    publish(round, {part, threshold, examination.chosen_by, false, is_last_split && examination.training_alone},
            outcome);
    if (is_last_split) compared.insert(compared.end(), outcome.results.begin(), outcome.results.end());
  }
  std::ranges::sort(compared, {}, &Result::site);
  if (examination.training_alone)
    compare_with_local(round, examination, parts.back().split, compared, threshold, chooses_threshold_);
}

}  // namespace muster
