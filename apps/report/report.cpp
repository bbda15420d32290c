#include "report/report.hpp"

#include <fmt/format.h>

#include <muster/text.hpp>

#include "core/base/file.hpp"
#include "page_files.hpp"

namespace muster::cli {
namespace {

const std::vector<std::pair<std::string, std::string>>& metric_titles() {
  static const std::vector<std::pair<std::string, std::string>> titles{{"auc", "AUC"},
                                                                       {"accuracy", "Accuracy"},
                                                                       {"rmse", "RMSE"},
                                                                       {"loss", "Loss"},
                                                                       {"logloss", "Log loss"},
                                                                       {"brier", "Brier score"},
                                                                       {"auprc", "AUPRC"},
                                                                       {"mae", "MAE"},
                                                                       {"r2", "R²"},
                                                                       {"f1_macro", "Macro F1"},
                                                                       {"iou_macro", "Mean IoU"},
                                                                       {"sensitivity", "Sensitivity"},
                                                                       {"specificity", "Specificity"},
                                                                       {"ppv", "PPV"},
                                                                       {"npv", "NPV"},
                                                                       {"rows", "Rows"},
                                                                       {"events", "Events"}};
  return titles;
}

void add_opening(Document& document, const ResultFolder& result) {
  const nlohmann::json& summary = result.summary;
  document.heading(1, summary.at("name"));
  const std::string state = summary.at("state");
  const int rounds = summary.at("rounds");
  document.paragraph(
      fmt::format("The result of job {}, after {}.", summary.at("id").get<std::string>(), plural(rounds, "round")));
  std::vector<std::string> notes;
  if (const std::string reason = summary.at("reason"); state != "completed")
    notes.push_back(
        fmt::format("The job is {}, so these results are not final{}{}.", state, reason.empty() ? "" : ": ", reason));
  std::map<std::string, std::vector<std::string>> absent;
  for (const nlohmann::json sites = summary.value("absent", nlohmann::json::object());
       const auto& [site, why] : sites.items())
    absent[why].push_back(site);
  for (const auto& [why, sites] : absent)
    notes.push_back(fmt::format("No part was taken by {}: {}.", list_names(sites, 100), why));
  for (const std::string warning : summary.at("warnings"))
    notes.push_back(warning + (warning.ends_with('.') ? "" : "."));
  document.notes(notes);
}

}  // namespace

std::string title_of(const std::string& metric) {
  const auto found = std::ranges::find(metric_titles(), metric, [](const auto& entry) { return entry.first; });
  return found != metric_titles().end() ? found->second : metric;
}

std::vector<std::string> leading_metrics(std::vector<std::string> metrics, std::size_t most) {
  std::erase_if(metrics,
                [](const std::string& metric) { return matches_any({"rows", "events", "auc_bound"}, metric); });
  std::ranges::stable_sort(metrics, {}, [](const std::string& metric) {
    return std::ranges::find(metric_titles(), metric, [](const auto& entry) { return entry.first; });
  });
  metrics.resize(std::min(metrics.size(), most));
  return metrics;
}

Document report_of(const std::filesystem::path& folder) {
  try {
    const ResultFolder result(folder);
    Document document;
    for (const auto add : {add_opening, add_flow, add_analyses, add_scores, add_baselines, add_training, add_methods})
      add(document, result);
    return document;
  } catch (const nlohmann::json::exception& error) {
    throw InputError(fmt::format("a JSON file in {} is not as Muster wrote it: {}", folder.string(), error.what()));
  }
}

void write_report(const Document& report, const std::filesystem::path& file) {
  write_file(file, fmt::format(R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>{}</title>
<style>
{}</style>
<article class="report">
{}</article>
</html>
)",
                               markup_text(report.title()), page_files().at("report.css"), report.html()));
}

}  // namespace muster::cli
