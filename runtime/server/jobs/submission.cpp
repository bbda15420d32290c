#include "server/jobs/submission.hpp"

#include <fmt/ranges.h>

#include "core/job/retune.hpp"

namespace muster {

SiteNeeds describe_job(proto::JobRecord& record, const proto::Bundle& bundle, const JobArchive& archive,
                       const CodePolicy& policy) {
  const LoadedJob loaded(read_bundle(bundle), archive.job_folder(), policy);
  record.set_name(loaded.spec.name);
  record.set_bundle(bundle.SerializeAsString());
  record.set_resolved(to_yaml(*loaded.spec.root));
  record.set_rounds(loaded.check.rounds);
  return loaded.spec.sites;
}

void check_retune(const proto::Bundle& bundle, std::span<const std::string> changes, const JobArchive& archive,
                  const CodePolicy& policy) {
  LoadedJob loaded(read_bundle(bundle), archive.job_folder(), policy);
  check_retunable(loaded.spec, loaded.catalog, changes, IfUnknown::refuse);
  if (const auto last = archive.latest())
    check_sites_suffice(loaded.spec, loaded.catalog, changes, last->members_size());
}

std::string outdated_plugins(const proto::JobRecord& record, const JobArchive& archive) {
  if (std::max(record.api_version(), 1U) == api_version) return "";
  std::vector<std::string> plugins = code_in(read_bundle(bundle_of(record)).files).files;
  std::erase_if(plugins, [](const std::filesystem::path& file) {
    return file.parent_path() != "plugins" || file.extension() != ".so";
  });
  if (plugins.empty()) return "";
  return fmt::format(
      "it carries plugins that were built for another version of Muster; build them again, and go on with "
      "`muster job clone {}{} --replace {}=FILE`",
      record.id(), archive.latest() ? " --from-round last" : "", fmt::join(plugins, "=FILE --replace "));
}

proto::Checkpoint carry_over(const JobArchive& from, std::int64_t round, const JobArchive& to) {
  proto::Checkpoint checkpoint = from.kept(round);
  const auto copy = [&](proto::BlobRef& blob) {
    blob = to.blobs().put(from.blobs().open_verified(blob), blob.sha256());
  };
  copy(*checkpoint.mutable_model());
  if (checkpoint.has_state()) copy(*checkpoint.mutable_state());
  for (auto& file : *checkpoint.mutable_files()) copy(*file.mutable_blob());
  checkpoint.clear_leaves();
  checkpoint.clear_skipped();
  checkpoint.clear_privacy();
  // Sites keep their state of the last round alone.
  if (round != from.latest()->sequence()) {
    for (auto& member : *checkpoint.mutable_members()) member.clear_state();
    for (auto& best : *checkpoint.mutable_best()) best.clear_members();
  }
  return checkpoint;
}

}  // namespace muster
