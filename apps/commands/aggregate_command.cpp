#include <muster/safetensors.hpp>

#include "commands/commands.hpp"
#include "core/job/task_context.hpp"
#include "core/plugins/code_policy.hpp"
#include "core/tensor/acceptance.hpp"
#include "output_file.hpp"

namespace muster::cli {
namespace {

struct AggregateArguments {
  std::string rule;
  std::optional<std::size_t> hostile;
  std::vector<std::string> overrides;
  std::vector<std::int64_t> weights;
  std::filesystem::path out;
  std::vector<std::filesystem::path> files;
  std::vector<std::filesystem::path> plugins;
  bool overwrite = false;
};

std::vector<Result> load_results(const AggregateArguments& arguments, const Aggregator& aggregator) {
  if (!arguments.weights.empty() && arguments.weights.size() != arguments.files.size())
    throw InputError(fmt::format("--weights has {} numbers, but there are {} files", arguments.weights.size(),
                                 arguments.files.size()));
  Acceptance accept = model_update();
  accept.finite = !aggregator.accepts_non_finite();
  std::vector<Result> results;
  for (const std::filesystem::path& file : arguments.files) {
    const std::int64_t samples = arguments.weights.empty() ? 1 : arguments.weights[results.size()];
    if (samples < 1) throw InputError(fmt::format("--weights must be sample counts of at least 1, not {}", samples));
    results.push_back({.site = file, .payload = {.tensors = load_safetensors(file), .samples = samples}});
    try {
      check_contents(results.back().payload, results.front().payload, accept);
    } catch (const Error& error) {
      throw InputError(fmt::format("{}: {}", file.string(), error.what()));
    }
  }
  return results;
}

void run_aggregate(const AggregateArguments& arguments) {
  const OutputGuard guard("aggregate", arguments.files, arguments.overwrite);
  guard.check(arguments.out);
  Catalog catalog;
  CodePolicy{.plugins = arguments.plugins}.load_plugins(catalog);
  Setting entry{.where = "--rule"};
  entry.put("type", Setting::scalar(arguments.rule)).where = entry.where;
  for (const std::string& assignment : arguments.overrides) apply_override(entry, assignment);
  if (arguments.hostile && arguments.rule == "average")
    fmt::print(stderr, "warning: average withstands no hostile file, so --f does nothing\n");
  else if (arguments.hostile)
    entry.put("f", Setting::scalar(std::to_string(*arguments.hostile))).where = "--f";
  OptionSource source{.catalog = &catalog};
  const auto aggregator = std::static_pointer_cast<Aggregator>(
      OptionReader(entry, "the rule", source).construct(ComponentKind::aggregator));

  if (arguments.files.size() < aggregator->min_results())
    throw InputError(fmt::format("{} needs {} files here, but there are {}", arguments.rule, aggregator->min_results(),
                                 arguments.files.size()));
  if (!arguments.weights.empty() && aggregator->accepts_non_finite())
    fmt::print(stderr, "warning: robust rules ignore sample counts, so --weights does nothing\n");

  const std::vector<Result> results = load_results(arguments, *aggregator);
  // No file can stand for the model that the others differ from, since any may be hostile.
  Payload zeros;
  for (const Tensor& tensor : results.front().payload.tensors)
    zeros.tensors.push_back(Tensor::zeros(tensor.name(), tensor.dtype(), tensor.shape()));
  ComponentHost lone({.log = Log("aggregate")}, catalog);
  DurableState state;
  TaskContext context(lone, {.task = {.round = 1, .rounds = 1, .attempt = 1}, .state = &state});
  save_safetensors(arguments.out, aggregator->aggregate(zeros, results, context).tensors);
  guard.mark(arguments.out);
}

}  // namespace

void add_aggregate(CLI::App& app) {
  const auto [command, arguments] =
      add_command(app, "aggregate", "Combine model files as a round would", run_aggregate);
  command.add_option("--rule", arguments.rule, "An aggregator, such as average")->required()->type_name("NAME");
  command.add_option("--f", arguments.hostile, "How many of the files may be hostile")
      ->type_name("N")
      ->check(CLI::Range(0, 1'000'000));
  add_set_option(command, arguments.overrides);
  command.get_option("--set")->description("An option of the rule, as in tau=10; may be repeated");
  command.add_option("--weights", arguments.weights, "Each file's sample count (default: all 1)")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("W,...");
  command.add_option("--out", arguments.out, "The safetensors file to write")->required()->type_name("FILE");
  command.add_option("files", arguments.files, "Safetensors files with the same names, shapes and dtypes")
      ->required()
      ->type_name("FILE");
  add_overwrite_option(command, arguments.overwrite);
  add_plugins_option(command, arguments.plugins);
}

}  // namespace muster::cli
