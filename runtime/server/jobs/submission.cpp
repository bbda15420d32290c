#include "server/jobs/submission.hpp"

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
