// A thousand sites in this process, each with its own certificate, heartbeat, worker and TLS connections.

#include <fstream>
#include <list>

#include "bench/figures.hpp"
#include "client/heartbeat.hpp"
#include "client/server_channel.hpp"
#include "core/job/job_traits.hpp"
#include "site/worker/worker.hpp"
#include "support/faulty_proxy.hpp"
#include "wire/bundle.hpp"
#include "wire/limits.hpp"
#include "wire/routes.hpp"

namespace muster::bench {
namespace {

constexpr int sites = 1000;
constexpr int rounds = 4;
constexpr int edges = 10;

/// A site for one job, with threads in the place of processes.
class LightSite {
 public:
  LightSite(const Kit& kit, const JobSpec& job, Catalog& catalog, std::mutex& building)
      : heart_([&, kit, this](const std::stop_token& stop) {
          static const Anchor workspace(std::filesystem::temp_directory_path());
          Heartbeat(kit, workspace, std::chrono::minutes(10), std::chrono::seconds(2), {}, 1)
              .run(stop, [&](const proto::HeartbeatReply& reply) {
                if (!reply.jobs().empty() && !worker_.joinable())
                  worker_ = std::jthread([&, kit, id = reply.jobs(0)](const std::stop_token& done) {
                    work(kit, id, job, catalog, building, done);
                  });
              });
        }) {}
  void stop() { heart_.request_stop(); }

 private:
  static void work(const Kit& kit, const std::string& id, const JobSpec& job, Catalog& catalog, std::mutex& building,
                   const std::stop_token& stop) {
    Client client(kit, std::chrono::minutes(10));
    proto::JobRequest request;
    request.set_job(id);
    for (Backoff backoff({}, std::chrono::seconds(2)); !stop.stop_requested();) {
      try {
        client.call(
            route::bundle, {request.SerializeAsString()},
            [&](Incoming& reply) { verify_bundle(kit, reply.parse<proto::Bundle>()); }, stop);
        break;
      } catch (const Error& error) {
        backoff.failed(error.what(), stop);
      }
    }
    ServerChannel channel(std::move(client), id, std::chrono::seconds(1), {}, [](const proto::Report&) {});
    Worker worker(channel, std::chrono::seconds(1), {});
    if (const std::scoped_lock lock(building); true)
      worker.add_site({.run = {.job = job.info(id), .site = kit.identity.name, .components = job.site},
                       .state_folder = kit.folder / "state",
                       .simulated = true,
                       .release = {.job = &job, .workspace = kit.folder / "workspace", .kit = &kit}},
                      catalog);
    const std::stop_callback end(stop, [&] { worker.stop("the benchmark is over"); });
    worker.run();
  }

  std::jthread worker_;
  std::jthread heart_;
};

double cpu_seconds(int process) {
  std::ifstream stat(fmt::format("/proc/{}/stat", process));
  const std::vector<std::string> fields{std::istream_iterator<std::string>(stat), {}};
  return (std::stod(fields.at(13)) + std::stod(fields.at(14))) / static_cast<double>(sysconf(_SC_CLK_TCK));
}

/// Returns the bytes that the server has received: with edges all of them, and without only the tensors.
double run_federation(bool tiered) {
  const std::string yaml = "site_timeout: 5m\nstall_timeout: 10m\nlimits: {handshake_timeout: 5m, handshakes: 5000}";
  test::Federation::Setup setup{.sites = sites, .server_yaml = yaml, .start = false};
  for (int site = 1; site <= sites && tiered; ++site)
    setup.via.try_emplace(setup.via[fmt::format("site-{}", site)] =
                              fmt::format("edge-{}", 1 + ((site - 1) * edges / sites)));
  test::Federation federation(setup);
  const test::FaultyProxy meter(federation.port(), {});
  federation.start("server");
  for (int edge = 1; edge <= edges && tiered; ++edge) {
    federation.redirect(fmt::format("edge-{}", edge), meter.port());
    federation.start(fmt::format("edge-{}", edge));
  }
  const std::filesystem::path folder = federation.job(test::simple_job("type: shift", sites, rounds, 100'000));
  JobSpec job = load_job(folder, {});
  Catalog catalog;
  add_traits(job, catalog);
  std::mutex building;
  std::list<LightSite> running;
  for (int site = 1; site <= sites; ++site)
    running.emplace_back(Kit::load(federation.kit(fmt::format("site-{}", site))), job, catalog, building);
  const int busiest = federation.process(tiered ? "edge-1" : "server").id();
  const std::string id = federation.submit(folder);
  const auto reach = [&](int round) {
    while (federation.status(id)["round"] < round && federation.status(id)["state"] != "failed")
      std::this_thread::sleep_for(Duration(100));
    return cpu_seconds(busiest);
  };
  const double after_first = reach(1);
  const double cpu = reach(rounds) - after_first;
  const test::Results results = federation.download(id);
  std::ranges::for_each(running, &LightSite::stop);
  if (test::values_of(results.model().at("t0")) != test::Numbers(100'000, rounds))
    throw Error("the benchmark's job gave a wrong model: " + results.summary.dump());

  const std::string shape = tiered ? "under 10 edges" : "flat";
  const char* holder = tiered ? "an edge" : "the server";
  show(
      fmt::format("{}: a round", shape),
      (results.rounds.back()["ended_s"].get<double>() - results.rounds.front()["ended_s"].get<double>()) / (rounds - 1),
      "s");
  show(fmt::format("{}: CPU time of {}, per site and round", shape, holder),
       1000 * cpu / (rounds - 1) / (tiered ? sites / edges : sites), "ms");
  show(fmt::format("{}: peak memory of the server", shape), peak_mb(federation.process("server").id()), "MB");
  if (tiered) show(fmt::format("{}: peak memory of an edge", shape), peak_mb(busiest), "MB");
  return static_cast<double>(tiered ? meter.uploaded.load()
                                    : rounds * results.rounds.back()["bytes"]["up"].get<std::size_t>());
}

}  // namespace

void many_sites() {
  raise_descriptor_limit();
  const double flat = run_federation(false);
  hold("bytes that the server receives with edges, over flat", 100 * run_federation(true) / flat, "%", 3);
}

}  // namespace muster::bench
