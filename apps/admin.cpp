#include "admin.hpp"

#include <ranges>

#include <muster/text.hpp>

#include "client/file_cache.hpp"
#include "core/base/digest.hpp"
#include "wire/routes.hpp"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;

Kit admin_kit(const fs::path& folder) {
  Kit kit = Kit::load(folder);
  kit.require(is_admin(kit.identity.role), "an admin's");
  if (const std::string warning = kit.identity.expiry(warn_ahead); !warning.empty() && kit.identity.expiry().empty())
    fmt::print(stderr, "warning: {}\n", warning);
  return kit;
}

/// Null unless the folder is a download of this job.
Json summary_of_download(const std::string& job, const fs::path& folder) {
  if (!fs::exists(folder / "summary.json")) return {};
  Json summary = Json::parse(read_text(folder / "summary.json", -1), nullptr, false);
  return summary.contains("id") && summary["id"] == job ? summary : Json();
}

/// A download brings an earlier one up to date, but one of a chosen round is another model.
void require_same_download(const Json& earlier, const fs::path& folder, std::optional<std::int64_t> round) {
  if (round ? earlier.value("rounds", std::int64_t{0}) == *round : !earlier.contains("chosen_round")) return;
  throw InputError(
      fmt::format("{} holds the model of round {}, which would be lost; choose another folder, or give --overwrite",
                  folder.string(), earlier.value("rounds", std::int64_t{0})));
}

/// Those that an earlier download had as its best, and the new one has not.
void remove_stale_best(const Json& earlier, const proto::FileList& files, const fs::path& folder) {
  const Json bests = earlier.value("best", Json::object());
  for (const auto& [split, best] : bests.items())
    for (const std::string& path : {"best/" + split + ".safetensors", "best/" + split + ".csv"})
      if (std::ranges::count(files.files(), path, &proto::FileEntry::path) == 0) fs::remove(path_inside(folder, path));
}

}  // namespace

LocalJob::LocalJob(const fs::path& folder, std::vector<std::string> changes, const std::vector<fs::path>& plugins,
                   Purpose purpose)
    : files(read_job_folder(folder, changes)),
      overrides(std::move(changes)),
      spec(load_job(folder, overrides, folder / "job.yml")),
      holds_back_code(fs::exists(folder / inspected_mark) && !code_in(files.carried.list).files.empty()) {
  if (holds_back_code && purpose == Purpose::run)
    throw InputError(fmt::format(
        "`muster site inspect` wrote this folder, and its code is there to be read; to run it all the same, delete {}",
        (folder / inspected_mark).string()));
  Catalog catalog;
  CodePolicy{.plugins = plugins}.load_plugins(catalog, holds_back_code ? PluginFiles() : plugins_of_job(folder));
  check = check_job(spec, catalog, false);
  require_carried(*spec.root);
  for (const PluginFile& plugin : catalog.plugins()) builds.push_back(plugin.build);
  for (const proto::PluginBuild& build : builds)
    if (const auto range = spec.plugins.find(build.name());
        build.carried() && range != spec.plugins.end() && !range->second.takes(build.version()))
      throw InputError(fmt::format("{}: the job carries the plugin {}, and needs {}", spec.root->find("plugins")->where,
                                   name_and_version(build), range->second.text()));
}

void LocalJob::require_carried(const Setting& setting) const {
  for (const Setting& item : setting.items) require_carried(item);
  if (setting.path.empty() || !fs::is_directory(setting.path)) return;
  const std::string prefix = (fs::path(setting.text) / "").lexically_normal();
  if (prefix != "." && std::ranges::none_of(files.carried.list.files(), [&](const proto::FileEntry& file) {
        return file.path().starts_with(prefix);
      }))
    throw InputError(fmt::format("{}: a job carries a whole folder only if told to, so add \"include: [{}]\"",
                                 setting.where, setting.text));
}

std::string describe_left_behind(const std::vector<std::string>& paths) {
  return fmt::format("the job does not name these, so they stay behind: {} (\"include\" in job.yml adds files)",
                     printable(list_names(paths, 20)));
}

Admin::Admin(const fs::path& kit) : client_(admin_kit(kit)) {}

proto::JobRequest Admin::request(const std::string& job) {
  if (!is_job_id(job)) throw InputError(fmt::format("\"{}\" is not a job's id; `muster job list` shows them", job));
  proto::JobRequest request;
  request.set_job(job);
  return request;
}

Outgoing Admin::about_participant(const std::string& name) {
  if (!valid_name(name)) throw InputError(fmt::format("\"{}\" is no participant's name", name));
  proto::JobRequest request;
  request.set_name(name);
  return {request.SerializeAsString()};
}

Json Admin::call(std::string_view route, const Outgoing& request, const std::stop_token& stop) {
  Json json;
  call(
      route, request,
      [&](Incoming& reply) {
        json = reply.remaining() > 0 ? Json::parse(reply.to_bytes().text()) : Json::parse(reply.control());
      },
      stop);
  return json;
}

void Admin::call(std::string_view route, const Outgoing& request, const std::function<void(Incoming&)>& read,
                 const std::stop_token& stop) {
  patiently(route, stop, [&] { client_.call(route, request, read, stop); });
}

void Admin::patiently(std::string_view route, const std::stop_token& stop, const std::function<void()>& ask) {
  for (std::optional<Instant> end;;) {
    try {
      return ask();
    } catch (const Refusal& refusal) {
      if (!end || route != route::remove || refusal.status != HttpStatus::not_found) throw;
      throw Refusal(refusal.status, "the job is gone, and may have been deleted by this command as the leader changed");
    } catch (const Unreachable&) {
      throw;
    } catch (const NetworkError&) {
      if (!end) end = Clock::now() + std::chrono::seconds(20);
      if (client_.kit().servers.size() == 1 || Clock::now() > *end || AbortSignal(stop).wait_for(Duration(100))) throw;
    }
  }
}

Json Admin::submit(const LocalJob& job) {
  return send_job(sign_bundle(client_.kit(), job.files.carried.list, job.overrides), job.files.carried.contents);
}

Json Admin::send_job(proto::Bundle bundle, const Blob& contents) {
  constexpr std::uint64_t unknown = std::numeric_limits<std::uint64_t>::max();
  std::size_t received = 0;
  Json reply;
  const auto send = [&] {
    do {
      const std::uint64_t offset = bundle.offset();
      const Outgoing request = offset == unknown ? Outgoing{bundle.SerializeAsString()}
                                                 : Outgoing{bundle.SerializeAsString(), contents, offset};
      // After a cut, only the server knows how much has arrived.
      bundle.set_offset(unknown);
      reply = call(route::submit, request);
      bundle.set_offset(received = std::min(reply.value("received", contents.size()), contents.size()));
    } while (reply.contains("received"));
  };
  through_cuts(send, [&] { return received; }, {});
  return reply;
}

void Admin::fetch_files(std::string_view route, const proto::JobRequest& request,
                        const std::function<void(const FileSource&)>& fetch) {
  patiently(route, {}, [&] { fetch({client_, route, request}); });
}

Json Admin::retune(const std::string& job, const std::vector<std::string>& overrides) {
  proto::JobRequest message = request(job);
  *message.mutable_retune() =
      sign_retune(client_.kit(), job, call(route::status, about(job))["retunes"].get<int>() + 1, overrides);
  return call(route::retune, {message.SerializeAsString()});
}

Json Admin::clone(const std::string& job, const std::vector<std::string>& overrides,
                  std::optional<std::int64_t> from_round, const Replacements& replacements) {
  OpenedBundle bundle;
  const TemporaryFolder folder;
  const TemporaryFolder cache;
  fetch_files(route::source, request(job), [&](const FileSource& source) {
    // This admin is about to sign these files, so they must be the ones that the id stands for.
    bundle = read_bundle(source.list<proto::Bundle>());
    if (bundle.id != job) throw Error(fmt::format("the server sent job {} in the place of {}", bundle.id, job));
    FileCache(cache.path()).unpack(source, bundle.files, folder.path());
  });
  bundle.overrides.insert(bundle.overrides.end(), overrides.begin(), overrides.end());
  const auto paths = std::views::transform(bundle.files.files(), &proto::FileEntry::path);
  for (const auto& [path, file] : replacements) {
    if (std::ranges::count(paths, path) == 0)
      throw InputError(
          fmt::format("--replace: the job has no file \"{}\"{}", path, suggest(path, {paths.begin(), paths.end()})));
    write_file(folder.path() / path, file_bytes(file));
  }
  // The clone carries what it names itself, which can be less than its origin did.
  const auto [files, left_behind] = read_job_folder(folder.path(), bundle.overrides);
  if (!left_behind.empty()) fmt::print(stderr, "{}\n", describe_left_behind(left_behind));
  return send_job(sign_bundle(client_.kit(), files.list, bundle.overrides,
                              from_round ? Origin{job, *from_round, bundle.origin.line()} : Origin()),
                  files.contents);
}

void Admin::download(const std::string& job, const fs::path& folder, std::optional<std::int64_t> round, bool overwrite,
                     const std::vector<std::string>& without) {
  const Json earlier = summary_of_download(job, folder);
  // It stays if the download fails or is killed, and the next one goes on from it.
  const fs::path partial = folder / (".download-" + request(job).job());
  if (!overwrite && earlier.is_null() && !exists(partial)) require_empty_folder(folder);
  if (!overwrite && !earlier.is_null()) require_same_download(earlier, folder, round);
  proto::JobRequest message = request(job);
  if (round) message.set_round(*round);
  fetch_files(route::download, message, [&](const FileSource& source) {
    auto files = source.list<proto::FileList>();
    google::protobuf::erase_if(*files.mutable_files(),
                               [&](const proto::FileEntry& file) { return matches_any(without, file.path()); });
    // Whoever finds a summary finds the rest.
    std::stable_partition(files.mutable_files()->begin(), files.mutable_files()->end(),
                          [](const proto::FileEntry& file) { return file.path() != "summary.json"; });
    if (exists(partial)) sweep_litter(folder);
    FileCache(partial).unpack(source, files, folder, {"tensorboard/*"});
    if (!earlier.is_null()) remove_stale_best(earlier, files, folder);
  });
  fs::remove_all(partial);
}

}  // namespace muster::cli
