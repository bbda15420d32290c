#pragma once

// A job as it travels: a signed manifest of its files' digests, its overrides and a nonce. The job's id derives from
// the manifest, so one signature can stand for only one job, and whoever has the id can tell if the job was changed.

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "core/plugins/code_policy.hpp"
#include "wire/file_set.hpp"
#include "wire/http.hpp"

namespace muster {

/// Code can load or run any file beside it, so with any code all files count but job.yml and safetensors.
JobCode code_in(const proto::FileList& files);

/// The job, and its committed round, that another goes on from.
struct Origin {
  std::string job;
  std::int64_t round = 0;
  /// The jobs that it went on from itself, latest first.
  std::vector<std::string> earlier;

  /// `job`, and then the earlier ones.
  std::vector<std::string> line() const;
};

proto::Bundle sign_bundle(const Kit& kit, const proto::FileList& files, const std::vector<std::string>& overrides,
                          const Origin& origin = {});
/// Signs the job's retune of this number, counted from 1.
proto::Bundle sign_retune(const Kit& kit, const std::string& job, int number,
                          const std::vector<std::string>& overrides);
struct OpenedBundle {
  /// The first letters of the manifest's `digest`.
  std::string id;
  std::string digest;
  Identity signer;
  proto::FileList files;
  /// The `--set` assignments of the submission, and then those of each retune.
  std::vector<std::string> overrides;
  /// The assignments of the retunes alone.
  std::vector<std::string> retuned;
  int retunes = 0;
  Origin origin;
  struct Retuner {
    Identity signer;
    std::vector<std::string> assignments;
  };
  /// One for each retune. The signers are known only once the bundle is verified.
  std::vector<Retuner> retuners;
  /// The paths of the files whose contents the server has kept to itself.
  std::set<std::string> withheld;

  /// The rest of the files, which can be fetched.
  proto::FileList sent_files() const;
};

/// Drops all but its first `count` retunes.
void keep_retunes(proto::Bundle& bundle, int count);

/// Checks the manifest's form, but not the signature, and leaves `signer` empty. Throws InputError.
OpenedBundle read_bundle(const proto::Bundle& bundle);
/// Also checks that admins of the kit's project signed it, with the right to. The first `known` signatures have been
/// accepted before, and hold even if their certificates have expired since. Throws InputError.
OpenedBundle verify_bundle(const Kit& kit, const proto::Bundle& bundle, int known = 0);
/// The files in a job's `contents` but for those that are `withheld`, which it lists in `bundle`.
FileSet sent_files(proto::Bundle& bundle, const Bytes& contents, const std::set<std::string>& withheld);

/// Whether `text` has the form of a job's id, and so is safe in a path.
bool is_job_id(const std::string& text);

}  // namespace muster
