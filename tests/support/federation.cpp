#include "support/federation.hpp"

#include <csignal>
#include <ranges>

#include <muster/safetensors.hpp>

#include "provisioning/provision.hpp"
#include "wire/messages.pb.h"
#include "wire/routes.hpp"

namespace muster::test {
namespace {

std::string kind_of(const std::string& name) {
  if (name.starts_with("server")) return "server";
  return name.starts_with("edge") ? "edge" : "site";
}

}  // namespace

std::vector<Json> read_lines(const std::filesystem::path& file) {
  const std::string lines = read_text(file, -1);
  std::vector<Json> entries;
  for (const auto line : std::views::split(lines, '\n'))
    if (!line.empty()) entries.push_back(Json::parse(line.begin(), line.end()));
  return entries;
}

Results::Results(std::filesystem::path from)
    : folder(std::move(from)),
      summary(Json::parse(read_text(folder / "summary.json"))),
      rounds(read_lines(folder / "rounds.jsonl")) {}

Payload Results::model() const { return {.tensors = load_safetensors(folder / "model.safetensors")}; }

Federation::Federation(Setup setup) : setup_(std::move(setup)), port_(Listener({"127.0.0.1"}, 0).port()) {
  project_ = {.name = "test",
              .servers = {{"server", {"127.0.0.1", "localhost"}, port_}},
              .clients = {{"admin", "north", Role::project_admin},
                          {"lead", "south", Role::lead},
                          {"org_admin", "south", Role::org_admin},
                          {"member", "south", Role::member}}};
  Names members;
  // Each stays open until all are drawn, so that no two are the same.
  std::vector<Listener> ports;
  ports.emplace_back(Names{"127.0.0.1"}, port_);
  for (int server = 2; server <= setup_.servers; ++server)
    project_.servers.push_back(
        {fmt::format("server-{}", server), {"127.0.0.1"}, ports.emplace_back(Names{"127.0.0.1"}, 0).port()});
  for (const auto& [name, via] : setup_.via) {
    if (!name.starts_with("edge")) continue;
    project_.clients.push_back({members.emplace_back(name), "north", Role::edge, via});
    project_.edges.push_back({name, {"127.0.0.1"}, ports.emplace_back(Names{"127.0.0.1"}, 0).port()});
  }
  for (int site = 1; site <= setup_.sites; ++site) {
    const std::string& name = members.emplace_back(fmt::format("site-{}", site));
    project_.clients.push_back({name, "north", Role::site, setup_.via[name]});
  }
  ports.clear();
  provision(project_, folder() / "kits");
  for (const ServerAddress& server : project_.servers) configure(server.name, setup_.server_yaml);
  for (const std::string& name : members)
    configure(name, kind_of(name) == "edge" ? setup_.server_yaml : setup_.site_yaml);
  client_.emplace(Kit::load(kit("admin")), setup_.servers > 1 ? std::chrono::seconds(3) : default_stall_timeout);
  if (!setup_.start) return;
  start("server");
  for (const std::string& name : members) start(name);
  await_sites(members.size());
}

Federation::~Federation() = default;

void Federation::redirect(const std::string& name, std::uint16_t port) const {
  std::string text = read_text(kit(name) / "kit.yml");
  write_file(kit(name) / "kit.yml",
             text.replace(text.rfind("port:"), std::string::npos, fmt::format("port: {}\n", port)));
}

void Federation::add(const std::vector<Identity>& clients, const std::set<std::string>& own_keys) {
  project_.clients.insert(project_.clients.end(), clients.begin(), clients.end());
  project_.own_keys = own_keys;
  provision(project_, folder() / "kits");
}

std::vector<Json> Federation::audit(const std::string& name) const {
  return read_lines(kit(name) / "workspace" / "audit.jsonl");
}

void Federation::configure(const std::string& name, const std::string& yaml) const {
  std::string plugins;
  if (kind_of(name) != "edge" && yaml.find("plugins:") == std::string::npos)
    plugins = fmt::format("\nplugins: [{:?}, {:?}]\n", test_plugin("probe").string(), test_plugin("verbs").string());
  write_file(kit(name) / (kind_of(name) + ".yml"), yaml + plugins);
}

void Federation::start(const std::string& name, const Names& flags) {
  ProcessOptions options{.command = {setup_.program, kind_of(name), "start", "--kit", kit(name)},
                         .err = folder() / (name + ".log")};
  options.command.insert(options.command.end(), flags.begin(), flags.end());
  Process& started = processes_.try_emplace(name, options).first->second;
  if (kind_of(name) != "server") return;
  Kit admin = client_->kit();
  if (setup_.servers > 1)
    std::erase_if(admin.servers, [&](const ServerAddress& server) { return server.name != name; });
  wait_until("the server answers", [&] {
    if (started.wait_for({})) throw Error("the server did not start: " + log(name));
    try {
      return !Client(admin).call(route::jobs, {}).empty();
    } catch (const NetworkError&) {
      return false;
    }
  });
}

ExitStatus Federation::stop(const std::string& name) {
  return processes_.extract(name).mapped().stop(std::chrono::minutes(1));
}

void Federation::await_sites(std::size_t count) {
  wait_until("the sites are online", [&] {
    const Json sites = ask(route::sites);
    return std::cmp_equal(std::ranges::count_if(sites, [](const Json& site) { return site["state"] == "online"; }),
                          count);
  });
}

void Federation::await_log(const std::string& name, const std::string& text) const {
  try {
    wait_until(fmt::format("{} logs \"{}\"", name, text), [&] { return log(name).find(text) != std::string::npos; });
  } catch (const Error& error) {
    throw Error(fmt::format("{}; its log is:\n{}", error.what(), log(name)));
  }
}

Ran Federation::admin(std::vector<std::string> arguments, const std::string& who) const {
  arguments.insert(arguments.begin(), setup_.program);
  return run({.command = arguments, .environment = {{"MUSTER_KIT", kit(who)}}});
}

std::filesystem::path Federation::job(const std::string& yaml) {
  std::filesystem::path made = folder() / fmt::format("job-{}", ++folders_);
  write_file(made / "job.yml", yaml);
  return made;
}

std::string Federation::submit(const std::filesystem::path& job, const Names& overrides) const {
  Names arguments{"job", "submit", job};
  for (const std::string& assignment : overrides) arguments.insert(arguments.end(), {"--set", assignment});
  const Ran ran = admin(arguments);
  if (ran.code != 0) throw Error(ran.err);
  return ran.out.substr(0, ran.out.size() - 1);
}

Json Federation::ask(std::string_view route, const std::string& id) {
  proto::JobRequest request;
  request.set_job(id);
  std::string reply;
  wait_until("a server answers", [&] {
    try {
      reply = client_->call(route, {request.SerializeAsString()});
    } catch (const NetworkError&) {
      if (setup_.servers == 1) throw;
    }
    return !reply.empty();
  });
  return Json::parse(reply);
}

Json Federation::status(const std::string& id) { return ask(route::status, id); }

Json Federation::await(const std::string& id, const std::string& what,
                       const std::function<bool(const Json&)>& condition) {
  Json last;
  try {
    wait_until(what, [&] { return condition(last = status(id)); });
  } catch (const Error& error) {
    throw Error(fmt::format("{}; the status is {}", error.what(), last.dump()));
  }
  return last;
}

Json Federation::await_end(const std::string& id) {
  return await(id, "the job ends", [](const Json& job) {
    return job["state"] == "completed" || job["state"] == "failed" || job["state"] == "aborted";
  });
}

void Federation::await_running(const std::string& id, std::size_t sites) {
  await(id, "the sites are at work", [&](const Json& job) {
    return std::cmp_equal(std::ranges::count_if(job["tasks"], [](const Json& task) { return task["fetched"] == true; }),
                          sites);
  });
}

Results Federation::download(const std::string& id) {
  const std::filesystem::path out = folder() / fmt::format("result-{}", ++folders_);
  if (const Ran ran = admin({"job", "download", id, "--out", out}); ran.code != 0) throw Error(ran.err);
  return Results(out);
}

Results Federation::run_job(const std::string& yaml, const Names& overrides) {
  const std::string id = submit(job(yaml), overrides);
  await_end(id);
  return download(id);
}

std::string simple_job(const std::string& executor, int sites, int rounds, std::int64_t values) {
  return fmt::format(R"(name: simple
sites: {{min: {}}}
model: {{type: zeros, values: {}}}
server:
  controllers:
    - {{type: fedavg, rounds: {}, retry_delay: 0s}}
site:
  executors:
    - {{tasks: [train], {}}}
)",
                     sites, values, rounds, executor);
}

}  // namespace muster::test
