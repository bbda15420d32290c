#include "wire/bundle.hpp"

#include <fmt/format.h>

#include <muster/text.hpp>

#include "core/base/digest.hpp"
#include "core/base/file.hpp"
#include "core/job/retune.hpp"
#include "wire/job_files.hpp"
#include "wire/keyring.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

constexpr unsigned manifest_format = 1;
constexpr std::size_t id_length = 12;

constexpr int max_retunes = 1000;

// What a signature is for comes before the signed bytes, so that it can stand for nothing else.
constexpr const char* for_job = "muster job\n";
constexpr const char* for_retune = "muster overlay\n";  // stored jobs are signed with these very words

proto::Bundle sign(const Kit& kit, const char* purpose, const std::string& manifest) {
  proto::Bundle bundle;
  bundle.set_manifest(manifest);
  bundle.set_signature(kit.sign(purpose + manifest));
  bundle.set_certificate(kit.keyring->own()->pem);
  return bundle;
}

Identity verify(const Kit& kit, const char* purpose, const proto::Bundle& bundle, bool known) {
  try {
    return kit.verify(bundle.certificate(), purpose + bundle.manifest(), bundle.signature(), known);
  } catch (const Error& error) {
    throw InputError(error.what());
  }
}

void apply_retune(OpenedBundle& opened, const proto::Bundle& signed_retune) {
  proto::Retune retune;
  if (!retune.ParseFromString(signed_retune.manifest()) || retune.job() != opened.id ||
      retune.number() != ++opened.retunes)
    throw InputError("the retune is not the next one of this job; if another came first, try again");
  opened.retuners.push_back({.assignments = {retune.overrides().begin(), retune.overrides().end()}});
  for (const std::string& assignment : retune.overrides()) {
    check_retune_form(assignment);
    opened.overrides.push_back(assignment);
    opened.retuned.push_back(assignment);
  }
}

bool is_code(const fs::path& path) {
  const fs::path top = *path.begin();
  return top == "plugins" || top == "scripts" || matches_any({".so", ".py", ".pyc", ".pt"}, path.extension());
}

}  // namespace

JobCode code_in(const proto::FileList& files) {
  JobCode code;
  std::string digests;
  if (std::ranges::none_of(files.files(), is_code, &proto::FileEntry::path)) return code;
  for (const proto::FileEntry& file : files.files()) {
    if (!is_code(file.path()) && (file.path() == "job.yml" || file.path().ends_with(".safetensors"))) continue;
    code.files.push_back(file.path());
    digests += digest_of({file.path(), file.sha256()});
  }
  code.digest = sha256(digests);
  return code;
}

std::vector<std::string> Origin::line() const {
  std::vector<std::string> jobs = earlier;
  if (!job.empty()) jobs.insert(jobs.begin(), job);
  return jobs;
}

proto::Bundle sign_bundle(const Kit& kit, const proto::FileList& files, const std::vector<std::string>& overrides,
                          const Origin& origin) {
  proto::Manifest manifest;
  manifest.set_continues_job(origin.job);
  manifest.set_continues_round(origin.round);
  manifest.mutable_earlier_jobs()->Assign(origin.earlier.begin(), origin.earlier.end());
  manifest.set_format(manifest_format);
  manifest.set_nonce(random_name());
  *manifest.mutable_contents() = files;
  manifest.mutable_overrides()->Assign(overrides.begin(), overrides.end());
  return sign(kit, for_job, manifest.SerializeAsString());
}

proto::Bundle sign_retune(const Kit& kit, const std::string& job, int number,
                          const std::vector<std::string>& overrides) {
  proto::Retune retune;
  retune.set_job(job);
  retune.set_number(number);
  retune.mutable_overrides()->Assign(overrides.begin(), overrides.end());
  return sign(kit, for_retune, retune.SerializeAsString());
}

void keep_retunes(proto::Bundle& bundle, int count) {
  while (bundle.retunes_size() > std::max(count, 0)) bundle.mutable_retunes()->RemoveLast();
}

OpenedBundle read_bundle(const proto::Bundle& bundle) {
  proto::Manifest manifest;
  if (!manifest.ParseFromString(bundle.manifest())) throw InputError("the job's manifest is malformed");
  if (manifest.format() != manifest_format)
    throw InputError(fmt::format("the job's manifest has format {}, and this Muster reads format {}", manifest.format(),
                                 manifest_format));
  if (bundle.retunes_size() > max_retunes)
    throw InputError(fmt::format("a job can have at most {} retunes", max_retunes));
  JobLimits limits;
  for (const proto::FileEntry& file : manifest.contents().files()) {
    limits.add(file.size());
    // Only one spelling of a path is allowed, or "./plugins/x" would pass for something other than code.
    if (path_inside("", file.path()).lexically_normal().string() != file.path() || file.sha256().empty() ||
        file.path() == "." || file.path().ends_with('/'))
      throw InputError(fmt::format("the job's manifest has a malformed entry for \"{}\"", file.path()));
  }
  OpenedBundle opened{.id = sha256(bundle.manifest()).substr(0, id_length),
                      .digest = sha256(bundle.manifest()),
                      .files = manifest.contents(),
                      .overrides = {manifest.overrides().begin(), manifest.overrides().end()},
                      .origin = {manifest.continues_job(),
                                 manifest.continues_round(),
                                 {manifest.earlier_jobs().begin(), manifest.earlier_jobs().end()}}};
  if (!std::ranges::all_of(opened.origin.line(), is_job_id))
    throw InputError("the job's manifest continues what is no job");
  for (const proto::Bundle& retune : bundle.retunes()) apply_retune(opened, retune);
  opened.withheld = {bundle.withheld().begin(), bundle.withheld().end()};
  for (const std::string& path : opened.withheld)
    if (path == "job.yml" || path.empty() || is_code(path))
      throw InputError(fmt::format("the job comes without its file {:.200}", path));
  return opened;
}

OpenedBundle verify_bundle(const Kit& kit, const proto::Bundle& bundle, int known) {
  const Identity signer = verify(kit, for_job, bundle, known > 0);
  if (!may_submit(signer.role))
    throw InputError(fmt::format("the job is signed by {}, who may not submit jobs", signer.name));
  OpenedBundle opened = read_bundle(bundle);
  opened.signer = signer;
  for (std::size_t place = 0; const proto::Bundle& retune : bundle.retunes()) {
    const Identity& retuner = opened.retuners[place++].signer = verify(kit, for_retune, retune, --known > 0);
    if (!may_control(retuner, signer))
      throw InputError(
          fmt::format("a retune is signed by {}, who may not control a job of {}", retuner.name, signer.name));
  }
  return opened;
}

proto::FileList OpenedBundle::sent_files() const {
  proto::FileList sent;
  for (const proto::FileEntry& file : files.files())
    if (!withheld.contains(file.path())) *sent.add_files() = file;
  return sent;
}

FileSet sent_files(proto::Bundle& bundle, const Bytes& contents, const std::set<std::string>& withheld) {
  const OpenedBundle opened = read_bundle(bundle);
  FileSet sent;
  for (std::size_t offset = 0; const proto::FileEntry& file : opened.files.files()) {
    if (withheld.contains(file.path()) && !is_code(file.path()))
      bundle.add_withheld(file.path());
    else
      sent.add(file.path(), contents.slice(offset, file.size()), file.sha256());
    offset += file.size();
  }
  return sent;
}

bool is_job_id(const std::string& text) {
  return text.size() == id_length && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

}  // namespace muster
