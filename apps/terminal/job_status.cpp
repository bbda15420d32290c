#include "terminal/job_status.hpp"

#include <muster/text.hpp>

#include "terminal/job_progress.hpp"
#include "terminal/plugin_text.hpp"
#include "terminal/table.hpp"

namespace muster::cli {
namespace {

double number(const Json& value) { return value.is_number() ? value.get<double>() : NAN; }

std::string rounds_of(const Json& status) {
  return fmt::format("{}/{}", text_of(status["round"]), text_of(status["rounds"]));
}

}  // namespace

void print_status(const Json& status, bool json) {
  if (json) return print_json(status);
  std::vector<Row> rows{
      {"id", status["id"]},
      {"name", status["name"]},
      {"state", status["state"]},
      {"round", rounds_of(status)},
      {"submitted", fmt::format("{} by {}", text_of(status["submitted"]), text_of(status["submitter"]))},
      {"metrics", format_metrics(status)},
      {"reason", status["reason"]}};
  for (const auto& [site, spent] : status["privacy"].items()) {
    if (spent.contains("record") && !spent["record"]["epsilon"].is_number()) {
      rows.push_back({"privacy", site + " adds noise to some results, but none to its updates"});
      continue;
    }
    std::vector<std::string> amounts;
    if (spent["epsilon"].is_number() || !spent.contains("record"))
      amounts.push_back(fmt::format("epsilon {:.4g}", number(spent["epsilon"])));
    if (spent.contains("record"))
      amounts.push_back(fmt::format("epsilon {:.4g} for one record", number(spent["record"]["epsilon"])));
    std::string line = fmt::format("{} has spent {} at delta {:g}", site, list_names(amounts), number(spent["delta"]));
    for (const auto& [dataset, total] : spent["datasets"].items())
      if (!total["budget"].is_null())
        line += fmt::format("; all jobs together {:.4g} of {:g} on {}", number(total["epsilon"]),
                            number(total["budget"]), dataset);
    rows.push_back({"privacy", line});
  }
  if (const Json parent = status.value("parent", Json()); !parent.is_null())
    rows.push_back({"parent", fmt::format("round {} of job {}", text_of(parent["round"]), text_of(parent["job"]))});
  for (const Json& plugin : status.value("plugins", Json::array())) {
    std::vector<std::string> holders = plugin["sites"];
    if (plugin["server"].get<bool>()) holders.emplace_back("the server");
    rows.push_back({"plugin", describe_plugin(plugin) + " at " + list_names(holders)});
  }
  const Json shares = status.value("shares", Json::object());
  for (const auto& [site, own] : shares.items())
    rows.push_back(
        {"share", fmt::format("{} has made {:.1f}% of the model's steps, with {}{}", site, 100 * number(own["share"]),
                              plural(own["updates"].get<std::int64_t>(), "update"),
                              own["dropped"] == 0 ? "" : "; " + own["dropped"].dump() + " more were too old")});
  for (const std::string& sentence : describe_absent(status)) rows.push_back({"without", sentence});
  for (const Json& warning : status["warnings"]) rows.push_back({"warning", warning});
  std::erase_if(rows, [](const Row& row) { return row[1].empty(); });
  print_table(rows);
}

}  // namespace muster::cli
