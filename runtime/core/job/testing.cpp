#include <muster/testing.hpp>

#include "core/job/task_context.hpp"
#include "core/plugins/catalog.hpp"
#include "core/tensor/sparse_rows.hpp"

namespace muster {

struct TestKit::Parts {
  explicit Parts(const Setup& given)
      : setup(given), model(parse_yaml(given.model, "model")), datasets(parse_yaml(given.datasets, "datasets")) {
    for (const std::filesystem::path& plugin : setup.plugins) catalog.load(plugin);
    catalog.use(OwnOptions::parse(setup.components));
    catalog.own_options().check_spelling(catalog, {});
    start();
  }

  void start() {
    const auto note = [this](const std::string& cause) { fatal_errors.push_back(cause); };
    HostSetup fake{.job = {.id = "test", .name = "test", .folder = source.folder, .submitter = "admin", .org = "test"},
                   .site = setup.site,
                   .abort = abort.get_token(),
                   .log = Log("test"),
                   .hooks = {.fatal_task_error = note, .fatal_system_error = note},
                   .min_count = setup.min_count};
    fake.hooks.progress = [this](double fraction) { record(reports.progress, fraction); };
    fake.hooks.log = [this](std::string_view line) { record(reports.log, std::string(line)); };
    fake.hooks.metric = [this](const TaskInfo&, std::string_view name, double value, std::int64_t step) {
      record(reports.points, {std::string(name), value, step});
    };
    Setting data = parse_yaml(setup.data, "data");
    OptionReader reader(data, "data", source);
    fake.job.data = DataSpec::read(reader);
    reader.finish();
    if (!setup.model.empty()) fake.model = ComponentEntry::of(ComponentKind::model, model, source);
    for (Setting& dataset : datasets.items)
      fake.components.datasets.push_back(ComponentEntry::of(ComponentKind::dataset, dataset, source));
    const TaskInfo task = context ? context->task() : TaskInfo{.round = 1, .rounds = 1, .attempt = 1};
    context.emplace(run.emplace(std::move(fake), catalog),
                    CallScope{.task = task, .task_data = &received, .state = &state});
  }

  template <class T>
  void record(std::vector<T>& list, T entry) {
    const std::scoped_lock lock(mutex);
    list.push_back(std::move(entry));
  }

  const Setup setup;
  Catalog catalog;
  OptionSource source{.folder = std::filesystem::current_path(), .catalog = &catalog, .runs = true};
  Setting model;
  Setting datasets;
  std::stop_source abort;
  std::vector<std::string> fatal_errors;
  Payload received;
  DurableState state;

  std::mutex mutex;
  std::stop_source task_abort;
  Reports reports;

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
  return execute(*make<Executor>(entry), task, data);
}

Payload TestKit::execute(Executor& executor, const std::string& task, const Payload& data) {
  parts_->received = data;
  parts_->context->scope.task.name = task;
  // Only this thread replaces it, so it can read it with no lock.
  std::stop_source signal = parts_->task_abort;
  const std::stop_callback with_run(parts_->abort.get_token(), [&] { signal.request_stop(); });
  const DurableState before = parts_->state;
  const auto end_task = [&](bool counts) {
    if (!counts) parts_->state = before;
    const std::scoped_lock lock(parts_->mutex);
    parts_->task_abort = {};
  };
  try {
    Payload result = executor.execute(task, data, context(), AbortSignal(signal.get_token()));
    check_rows(data, result);
    end_task(!signal.stop_requested() || parts_->abort.stop_requested());
    return result;
  } catch (...) {
    end_task(false);
    throw;
  }
}

Payload TestKit::filter(const std::string& entry, const Payload& payload, const Payload& received) {
  return filter(*make<Filter>(entry), payload, received);
}

Payload TestKit::filter(Filter& filter, const Payload& payload, const Payload& received) {
  parts_->received = received;
  return apply_filter(filter, payload, context());
}

Payload TestKit::aggregate(const std::string& entry, const Payload& model, std::vector<Result> results) {
  std::ranges::stable_sort(results, {}, &Result::site);
  for (Result& result : results) result.payload = to_dense(model, std::move(result.payload));
  return make<Aggregator>(entry)->aggregate(model, results, context());
}

void TestKit::fire(Component& listener, Event event, Payload* payload) {
  parts_->context->with_payload(payload, [&] { listener.on_event(event, context()); });
}

void TestKit::set_round(int round, int rounds) {
  parts_->context->scope.task.round = round;
  parts_->context->scope.task.rounds = rounds;
}

void TestKit::restart() {
  parts_->state = DurableState::decode(parts_->state.encode().joined());
  parts_->source.built.clear();
  parts_->abort = {};
  parts_->task_abort = {};
  parts_->fatal_errors.clear();
  parts_->reports = {};
  parts_->start();
}

TestKit::Reports TestKit::reports() const {
  const std::scoped_lock lock(parts_->mutex);
  Reports reports = parts_->reports;
  reports.stats = parts_->run->stats();
  return reports;
}

Context& TestKit::context() { return *parts_->context; }
void TestKit::abort() { parts_->abort.request_stop(); }

void TestKit::abort_task() {
  std::unique_lock lock(parts_->mutex);
  std::stop_source signal = parts_->task_abort;
  lock.unlock();
  signal.request_stop();
}

const std::vector<std::string>& TestKit::fatal_errors() const { return parts_->fatal_errors; }

}  // namespace muster
