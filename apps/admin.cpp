#include "admin.hpp"

#include <muster/text.hpp>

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

bool is_download_of(const std::string& job, const fs::path& folder) {
  if (!fs::exists(folder / "summary.json")) return false;
  const Json summary = Json::parse(read_text(folder / "summary.json"), nullptr, false);
  return summary.contains("id") && summary["id"] == job;
}

FileSet with_replacements(const proto::FileList& list, const Bytes& contents, Admin::Replacements replacements) {
  FileSet files;
  std::vector<std::string> paths;
  for (std::size_t offset = 0; const proto::FileEntry& file : list.files()) {
    if (const auto replacement = replacements.extract(paths.emplace_back(file.path()))) {
      const Bytes bytes = file_bytes(replacement.mapped());
      files.add(file.path(), bytes, sha256(bytes));
    } else {
      files.add(file.path(), contents.slice(offset, file.size()), file.sha256());
    }
    offset += file.size();
  }
  for (const auto& [path, file] : replacements)
    throw InputError(fmt::format("--replace: the job has no file \"{}\"{}", path, suggest(path, paths)));
  return files;
}

}  // namespace

LocalJob::LocalJob(const fs::path& folder, std::vector<std::string> changes, const std::vector<fs::path>& plugins)
    : files(read_job_folder(folder)),
      overrides(std::move(changes)),
      spec(load_job(folder, overrides, folder / "job.yml")) {
  Catalog catalog;
  CodePolicy{.plugins = plugins}.load_plugins(catalog);
  load_job_plugins(catalog, folder);
  check = check_job(spec, catalog, false);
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
  call(route, request, [&](Incoming& reply) { json = Json::parse(reply.control()); }, stop);
  return json;
}

void Admin::call(std::string_view route, const Outgoing& request, const std::function<void(Incoming&)>& read,
                 const std::stop_token& stop) {
  for (std::optional<Instant> end;;) {
    try {
      return client_.call(route, request, read, stop);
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
  return call(route::submit,
              {sign_bundle(client_.kit(), job.files.list, job.overrides).SerializeAsString(), job.files.contents});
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
  Bytes contents;
  call(route::source, about(job), [&](Incoming& reply) {
    // This admin is about to sign these files, so they must be the ones that the id stands for.
    bundle = read_bundle(reply.parse<proto::Bundle>());
    if (bundle.id != job) throw Error(fmt::format("the server sent job {} in the place of {}", bundle.id, job));
    contents = receive_files(bundle, reply, fs::temp_directory_path());
  });
  bundle.overrides.insert(bundle.overrides.end(), overrides.begin(), overrides.end());
  const FileSet files = with_replacements(bundle.files, contents, replacements);
  return call(route::submit, {sign_bundle(client_.kit(), files.list, bundle.overrides,
                                          from_round ? Origin{job, *from_round, bundle.origin.line()} : Origin())
                                  .SerializeAsString(),
                              files.contents});
}

void Admin::download(const std::string& job, const fs::path& folder, std::optional<std::int64_t> round) {
  if (!is_download_of(job, folder)) require_empty_folder(folder);
  proto::JobRequest message = request(job);
  if (round) message.set_round(*round);
  call(route::download, {message.SerializeAsString()},
       [&](Incoming& reply) { unpack_files(reply.parse<proto::FileList>(), reply.to_file(folder), folder); });
}

}  // namespace muster::cli
