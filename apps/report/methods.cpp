// A paragraph of methods, from the job as it ran.

#include <array>

#include <fmt/ranges.h>

#include <muster/files.hpp>
#include <muster/text.hpp>

#include "core/base/digest.hpp"
#include "report/report.hpp"

namespace muster::cli {
namespace {

using Sentences = std::vector<std::string>;

/// An empty one if there is none.
const Setting& setting_at(const Setting& root, std::initializer_list<const char*> path) {
  static const Setting none;
  const Setting* found = &root;
  for (const char* key : path) found = found->find(key) != nullptr ? found->find(key) : &none;
  return *found;
}

/// As in "sgd (lr 0.1, momentum 0.9)", without what has no bearing on the result.
std::string settings_text(const Setting& setting) {
  if (setting.form == Setting::Form::scalar) return setting.text;
  constexpr std::array unremarkable{"", "false", "auto", "0", "0s", "[*]", "[]"};
  const std::string type = setting_at(setting, {"type"}).text;
  Sentences parts;
  for (const Setting& item : setting.items) {
    const std::string value = settings_text(item);
    const bool is_left_out = matches_any({"type", "tasks", "checkpoints", "wait_for_sites", "max_failed_rounds",
                                          "on_failed_round", "retry_delay", "*_timeout", "secure_aggregation"},
                                         item.key);
    const bool is_unused =
        item.key == "focal_gamma" && settings_text(setting_at(setting, {"loss"})).find("focal") == std::string::npos;
    if (is_left_out || is_unused || (!item.key.empty() && std::ranges::count(unremarkable, value) > 0)) continue;
    parts.push_back(item.key.empty() || item.key == type ? value : item.key + " " + value);
  }
  if (setting.form == Setting::Form::list) return fmt::format("[{}]", fmt::join(parts, ", "));
  return parts.empty() ? type : fmt::format("{}{}({})", type, type.empty() ? "" : " ", fmt::join(parts, ", "));
}

void add_components(Sentences& sentences, const char* start, const Setting& entries) {
  Sentences texts;
  for (const Setting& entry : entries.items)
    if (const std::string text = settings_text(entry); std::ranges::count(texts, text) == 0) texts.push_back(text);
  if (!texts.empty()) sentences.push_back(fmt::format("{} {}.", start, fmt::join(texts, "; ")));
}

std::string who_took_part(const ResultFolder& result) {
  Sentences inside;
  Sentences external;
  for (const nlohmann::json sites = result.summary.value("sites", nlohmann::json::object());
       const auto& [site, own] : sites.items())
    (own.value("external", false) ? external : inside).push_back(site);
  const std::size_t count = inside.size() + external.size();
  return fmt::format("The study ran with Muster{}{}.{}",
                     result.summary.contains("version") ? " " + result.summary["version"].get<std::string>() : "",
                     count == 0 ? "" : " across " + plural(count, "site"),
                     external.empty() ? ""
                                      : fmt::format(" Only to score the model, and with no part in training it: {}.",
                                                    list_names(external, 20)));
}

void add_work(Sentences& sentences, const ResultFolder& result) {
  for (const ResultPart& analysis : result.analyses)
    if (const std::string method = analysis.about.value("method", "");
        !method.empty() && std::ranges::count(sentences, method) == 0)
      sentences.push_back(method);
  Setting others = setting_at(result.job, {"server", "controllers"});
  std::erase_if(others.items, [&](const Setting& entry) {
    return std::ranges::count(result.analyses, setting_at(entry, {"name"}).text, &ResultPart::name) > 0;
  });
  if (others.items.empty()) return;
  if (const Setting* model = result.job.find("model"))
    sentences.push_back(fmt::format("The model was {}.", settings_text(*model)));
  if (const Setting& columns = setting_at(result.job, {"data", "columns"}); !columns.items.empty())
    sentences.push_back(fmt::format("Its inputs were {}.", settings_text(columns)));
  add_components(sentences, "The server ran", others);
  if (!result.model_method.empty()) sentences.push_back(result.model_method);
  add_components(sentences, "The sites ran", setting_at(result.job, {"site", "executors"}));
  for (const ResultPart& part : result.scores) {
    if (!part.about.contains("threshold")) continue;
    sentences.push_back(
        fmt::format("The 95% intervals are DeLong's for the AUC, from the sites' histograms of scores, and Wilson's "
                    "for proportions. The threshold was {:.3g}{}.",
                    part.about["threshold"].get<double>(),
                    part.about.value("threshold_chosen_by", "").empty()
                        ? ""
                        : ", chosen on the split val for the highest sum of sensitivity and specificity, among the "
                          "edges of those histograms' bins"));
    break;
  }
}

/// Of the site that has spent the most.
void add_spending(std::vector<std::string>& sentences, const std::vector<nlohmann::json>& sites, const char* what,
                  const char* unit) {
  if (sites.empty()) return;
  const auto epsilon_of = [](const nlohmann::json& site) {
    return site.at("epsilon").is_number() ? site["epsilon"].get<double>() : HUGE_VAL;
  };
  const nlohmann::json& most = *std::ranges::max_element(sites, {}, epsilon_of);
  sentences.push_back(fmt::format(
      "Noise made the {} of {} differentially private for {}, and the most that one spent was ε = {:.3g} at δ = "
      "{:g}.",
      what, plural(sites.size(), "site"), unit, epsilon_of(most), most.at("delta").get<double>()));
  if (most.contains("meaning")) sentences.push_back(most["meaning"]);
}

void add_protections(Sentences& sentences, const ResultFolder& result) {
  Sentences masked;
  Sentences plain;
  const nlohmann::json cohorts = result.summary.value("masked_cohorts", nlohmann::json::object());
  for (int place = 0; const Setting& controller : setting_at(result.job, {"server", "controllers"}).items) {
    const std::string name = setting_at(controller, {controller.find("name") != nullptr ? "name" : "type"}).text;
    const auto cohort = cohorts.find(std::to_string(place++));
    const std::string threshold =
        cohort != cohorts.end() ? cohort->dump() : setting_at(controller, {"secure_aggregation", "threshold"}).text;
    const auto analysis = std::ranges::find(result.analyses, name, &ResultPart::name);
    if (threshold.empty() || (analysis != result.analyses.end() && !analysis->about.value("masked", false)))
      plain.push_back(name);
    else
      masked.push_back(fmt::format("{} (at least {} sites)", name, threshold));
  }
  if (!masked.empty())
    sentences.push_back(
        fmt::format("Secure aggregation showed the server only the total of the sites' updates or sums in {}. Counts "
                    "of rows were not masked, and nor was any figure that this report shows by site.",
                    list_names(masked, 100)));
  if (!plain.empty())
    sentences.push_back(fmt::format("The server saw each site's own results in {}.", list_names(plain, 100)));
  add_components(sentences, "At each site, results passed", setting_at(result.job, {"site", "task_result_filters"}));
  if (const std::string text = settings_text(setting_at(result.job, {"compression"})); !text.empty())
    sentences.push_back("Tensors were compressed " + text + ".");
  int floor = 0;
  for (const ResultPart& analysis : result.analyses) floor = std::max(floor, analysis.about.value("min_count", 0));
  sentences.push_back(floor > 0 ? fmt::format("Each site set a floor for small counts, and the highest was {}.", floor)
                                : "Each site applied its own floor for small counts.");
  if (result.privacy.empty()) {
    sentences.emplace_back("No noise was added for differential privacy.");
    return;
  }
  std::vector<nlohmann::json> by_site;
  std::vector<nlohmann::json> by_record;
  for (const nlohmann::json& site : result.privacy) {
    if (site.contains("record")) by_record.push_back(site["record"]);
    if (site.at("epsilon").is_number() || !site.contains("record")) by_site.push_back(site);
  }
  add_spending(sentences, by_site, "updates", "the site as a whole");
  if (std::ranges::any_of(by_record, [](const auto& one) { return !one.at("epsilon").is_number(); })) {
    sentences.emplace_back(
        "Some statistics or scores had noise, but not all updates did, so the model is not differentially private.");
    return;
  }
  add_spending(sentences, by_record, "results", "each record");
  if (by_record.empty()) return;
  sentences.emplace_back(
      std::ranges::all_of(by_record, [](const auto& one) { return one.value("covers_all", false); })
          ? "Those sites withheld all that had no noise, but for their numbers of rows."
          : "That does not cover numbers of rows, nor any metrics or statistics that a site without a "
            "budget for records sent without noise.");
}

Grid digests_of(const ResultFolder& result) {
  Grid grid{{"Of", "SHA-256"}};
  if (result.summary.contains("digest")) grid.push_back({"The signed job", result.summary["digest"]});
  for (const char* file : {"job.yml", "model.safetensors", "model.json"})
    if (exists(result.folder / file)) grid.push_back({file, sha256(file_bytes(result.folder / file))});
  for (const nlohmann::json& plugin : result.summary.value("plugins", nlohmann::json::array()))
    grid.push_back({fmt::format("The plugin {} {}", plugin.value("name", ""), plugin.value("version", "")),
                    plugin.value("sha256", "")});
  return grid;
}

}  // namespace

void add_methods(Document& document, const ResultFolder& result) {
  Sentences sentences{who_took_part(result)};
  if (result.summary.contains("parent"))
    sentences.push_back(
        fmt::format("It went on from the model of job {}.", result.summary["parent"].at("job").get<std::string>()));
  add_work(sentences, result);
  Sentences shares;
  for (const nlohmann::json all = result.summary.value("shares", nlohmann::json::object());
       const auto& [site, own] : all.items())
    shares.push_back(fmt::format("{} {:.1f}%", site, 100 * own.at("share").get<double>()));
  if (!shares.empty())
    sentences.push_back(
        fmt::format("Sites trained without waiting for each other, and older updates weighed less, so faster sites "
                    "counted for more. Their shares of the model's steps were {}.",
                    list_names(shares, 100)));
  add_protections(sentences, result);
  if (const Setting* seed = result.job.find("seed")) sentences.push_back(fmt::format("The seed was {}.", seed->text));
  document.heading(2, "Methods");
  document.paragraph(result.summary.at("rounds") == 0 ? "The job has finished no round, so it has no methods to report."
                                                      : fmt::to_string(fmt::join(sentences, " ")));
  document.table("Digests, by which the job and its result can be recognised.", digests_of(result));
}

}  // namespace muster::cli
