#include "server/jobs/submission.hpp"

#include <fmt/ranges.h>

#include "core/base/clock.hpp"
#include "core/base/digest.hpp"
#include "core/base/file.hpp"
#include "core/job/retune.hpp"
#include "wire/keyring.hpp"
#include "wire/openssl.hpp"

namespace muster {

namespace {

/// The job's compiled plugins, if it was submitted to a Muster with another API.
std::vector<proto::FileEntry> outdated_in(const proto::JobRecord& record) {
  std::vector<proto::FileEntry> plugins;
  if (std::max(record.api_version(), 1U) == api_version) return plugins;
  const OpenedBundle bundle = read_bundle(bundle_of(record));
  std::ranges::copy_if(bundle.files.files(), std::back_inserter(plugins), [](const proto::FileEntry& file) {
    const std::filesystem::path path = file.path();
    return path.parent_path() == "plugins" && path.extension() == ".so";
  });
  return plugins;
}

void describe_job(proto::JobRecord& record, const proto::Bundle& bundle, const LoadedJob& loaded) {
  record.set_name(loaded.spec.name);
  record.set_bundle(bundle.SerializeAsString());
  record.set_resolved(to_yaml(*loaded.spec.root));
  record.set_rounds(loaded.check.rounds);
  record.mutable_server_files()->Assign(loaded.check.server_files.begin(), loaded.check.server_files.end());
}

}  // namespace

std::unique_ptr<LoadedJob> store_submission(proto::JobRecord& record, const proto::Bundle& bundle,
                                            const OpenedBundle& opened, const Bytes& files, const JobArchive& archive,
                                            const ServerConfig& config) {
  unpack_files(opened.files, files, archive.job_folder());
  auto loaded = std::make_unique<LoadedJob>(opened, archive, config, LoadedJob::Purpose::check);
  describe_job(record, bundle, *loaded);
  record.set_id(opened.id);
  record.set_submitter(opened.signer.name);
  record.set_org(opened.signer.org);
  record.set_submitted_at(unix_time());
  record.set_api_version(api_version);
  *record.mutable_contents() = archive.submission().put(files, sha256(files));
  sync_folder(archive.folder().parent_path());
  return loaded;
}

std::optional<std::vector<std::string>> add_retune(proto::JobRecord& record, const proto::Bundle& retune,
                                                   const std::string& caller, const Kit& kit, const JobArchive& archive,
                                                   const ServerConfig& config) {
  proto::Bundle bundle = bundle_of(record);
  // An admin whose answer was lost sends it again.
  if (!bundle.retunes().empty() && bundle.retunes().rbegin()->signature() == retune.signature()) return std::nullopt;
  const std::size_t known = read_bundle(bundle).overrides.size();
  *bundle.add_retunes() = retune;
  const OpenedBundle opened = verify_bundle(kit, bundle, bundle.retunes_size());
  if (opened.retuners.back().signer.name != caller)
    throw Refusal(HttpStatus::forbidden,
                  fmt::format("the retune is signed by {}, not by {}", opened.retuners.back().signer.name, caller));
  const auto changes = std::span(opened.overrides).subspan(known);
  LoadedJob loaded(opened, archive, config, LoadedJob::Purpose::check);
  check_retunable(loaded.spec, loaded.catalog, changes, IfUnknown::refuse);
  if (const auto last = archive.latest())
    check_sites_suffice(loaded.spec, loaded.catalog, changes, last->members_size());
  describe_job(record, bundle, loaded);
  return std::vector(changes.begin(), changes.end());
}

std::string outdated_plugins(const proto::JobRecord& record, const JobArchive& archive) {
  std::vector<std::string> plugins;
  for (const proto::FileEntry& file : outdated_in(record)) plugins.push_back(file.path());
  if (plugins.empty()) return "";
  return fmt::format(
      "it carries plugins that were built for another version of Muster; build them again, and go on with "
      "`muster job clone {}{} --replace {}=FILE`",
      record.id(), archive.latest() ? " --from-round last" : "", fmt::join(plugins, "=FILE --replace "));
}

void refuse_outdated_copies(const proto::FileList& files, const proto::JobRecord& stored) {
  for (const proto::FileEntry& plugin : outdated_in(stored))
    if (const auto copy = std::ranges::find(files.files(), plugin.sha256(), &proto::FileEntry::sha256);
        copy != files.files().end())
      throw InputError(
          fmt::format("{0} was built for another version of Muster; build it again, and give it to "
                      "`muster job clone` with --replace {0}=FILE",
                      copy->path()));
}

std::string revoked_signer(const proto::JobRecord& record, const Kit& kit) {
  const proto::Bundle bundle = bundle_of(record);
  std::vector<std::string> certificates{bundle.certificate()};
  for (const proto::Bundle& retune : bundle.retunes()) certificates.push_back(retune.certificate());
  for (const std::string& certificate : certificates) {
    const Identity signer = openssl::identity_of(*openssl::parse_certificate(certificate, "a job's signer"));
    if (const std::string revoked = kit.keyring->revocations().objection(signer); !revoked.empty())
      return fmt::format(
          "{}, and it has signed this job. A project admin who has read the job can go on with it as their "
          "own, by `muster job clone {} --from-round last`",
          revoked, record.id());
  }
  return "";
}

}  // namespace muster
