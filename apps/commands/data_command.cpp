#include <muster/error.hpp>

#include "commands/commands.hpp"
#include "data/data_split.hpp"
#include "data/entry_draft.hpp"

namespace muster::cli {
namespace {

void split(const DataSplit& request) {
  if (request.dirichlet && std::clamp(*request.dirichlet, 1e-6, 1e9) != *request.dirichlet)
    throw InputError("--dirichlet must be from 1e-6 to 1e9");
  print_table(split_dataset(request));
}

void draft(const DraftRequest& request) { fmt::print("{}", draft_entry(request)); }

void add_columns(CLI::App& data) {
  const auto [command, request] =
      add_command(data, "columns", "Draft a dataset's entry for site.yml from an export", draft);
  command.add_option("table", request.file, "A CSV, Excel or Parquet file")->required()->type_name("FILE");
  command.add_option("--job", request.job, "A job folder, to list what is still unmapped")->type_name("DIR");
  add_set_option(command, request.overrides);
  command.get_option("--set")->description(
      "An option of the file's format, as in encoding=windows-1252; may be repeated");
}

}  // namespace

void add_data(CLI::App& app) {
  CLI::App& data = add_group(app, "data", "Prepare a site's data");
  add_columns(data);
  const auto [command, request] = add_command(data, "split", "Deal one dataset out to several sites", split);
  command.add_option("config", request.config, "A site.yml that names the dataset")->required()->type_name("FILE");
  command.add_option("--dataset", request.dataset, "Its name there")->required()->type_name("NAME");
  command.add_option("--sites", request.sites, "How many sites")->required()->check(CLI::Range(1, 100'000));
  command
      .add_option("--dirichlet", request.dirichlet,
                  "Skew each class's shares; smaller is more skewed (default: equal shares)")
      ->type_name("ALPHA");
  command.add_option("--seed", request.seed, "Decides the deal")->capture_default_str();
  command.add_option("--out", request.out, "Gets site-N/site.yml and its data")->required()->type_name("DIR");
}

}  // namespace muster::cli
