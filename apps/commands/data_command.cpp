#include <muster/error.hpp>

#include "commands/commands.hpp"
#include "data/data_split.hpp"

namespace muster::cli {
namespace {

void split(const DataSplit& request) {
  if (request.dirichlet && std::clamp(*request.dirichlet, 1e-6, 1e9) != *request.dirichlet)
    throw InputError("--dirichlet must be from 1e-6 to 1e9");
  print_table(split_dataset(request));
}

}  // namespace

void add_data(CLI::App& app) {
  const auto [command, request] = add_command(add_group(app, "data", "Prepare data for experiments"), "split",
                                              "Deal one dataset out to several sites", split);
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
