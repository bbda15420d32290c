#include <muster/testing.hpp>

#include "core/job/task_context.hpp"
#include "core/plugins/catalog.hpp"

namespace muster {

struct TestKit::Parts {
  explicit Parts(const Setup& setup)
      : model(parse_yaml(setup.model, "model")), datasets(parse_yaml(setup.datasets, "datasets")) {
    for (const std::filesystem::path& plugin : setup.plugins) catalog.load(plugin);
    const auto note = [this](const std::string& cause) { fatal_errors.push_back(cause); };
    HostSetup fake{.job = {"test", "test", source.folder},
                   .site = setup.site,
                   .abort = abort.get_token(),
                   .log = Log("test"),
                   .hooks = {.fatal_task_error = note, .fatal_system_error = note}};
    Setting data = parse_yaml(setup.data, "data");
    OptionReader reader(data, "data", source);
    fake.job.data = DataSpec::read(reader);
    reader.finish();
    if (!setup.model.empty()) fake.model = ComponentEntry::of(ComponentKind::model, model, source);
    for (Setting& dataset : datasets.items)
      fake.components.datasets.push_back(ComponentEntry::of(ComponentKind::dataset, dataset, source));
    context.emplace(
        run.emplace(std::move(fake), catalog),
        CallScope{.task = {.round = 1, .rounds = 1, .attempt = 1}, .task_data = &received, .state = &state});
  }

  Catalog catalog;
  OptionSource source{.folder = std::filesystem::current_path(), .catalog = &catalog};
  Setting model;
  Setting datasets;
  std::stop_source abort;
  std::vector<std::string> fatal_errors;
  Payload received;
  DurableState state;
  std::optional<ComponentHost> run;
  std::optional<TaskContext> context;
};

TestKit::TestKit(const Setup& setup) : parts_(std::make_unique<Parts>(setup)) {}
TestKit::~TestKit() = default;

std::shared_ptr<Component> TestKit::build(ComponentKind kind, const std::string& entry) {
  Setting setting = parse_yaml(entry, "entry");
  return OptionReader(setting, "the entry", parts_->source).construct(kind);
}

Payload TestKit::execute(const std::string& entry, const std::string& task, const Payload& data) {
  parts_->received = data;
  parts_->context->scope.task.name = task;
  return make<Executor>(entry)->execute(task, data, context(), AbortSignal(parts_->abort.get_token()));
}

Payload TestKit::filter(const std::string& entry, const Payload& payload, const Payload& received) {
  parts_->received = received;
  return make<Filter>(entry)->process(payload, context());
}

Context& TestKit::context() { return *parts_->context; }
void TestKit::abort() { parts_->abort.request_stop(); }
const std::vector<std::string>& TestKit::fatal_errors() const { return parts_->fatal_errors; }

}  // namespace muster
