// The files that a round adds to the result folder, and what it appends.

#include <muster/text.hpp>

#include "core/base/file.hpp"
#include "core/base/secrets.hpp"
#include "rounds/open_round.hpp"

namespace muster {
namespace {

void require_no_secret_in(std::string_view contents, const std::string& name) {
  if (has_secrets() && holds_secret(contents))
    throw Error(fmt::format("a controller cannot save \"{}\": it holds one of the server's secrets", name));
}

/// The path in its normal form. Throws Error if a controller may not use it.
std::string path_for_controller(const std::string& path, const JobSpec& job) {
  std::string normal = path_inside("", path).lexically_normal();
  if (matches_any({".",
                   "*/",
                   "model.safetensors",
                   "rounds.jsonl",
                   "summary.json",
                   "privacy.json",
                   "job.yml",
                   "logs",
                   "logs/*",
                   "history",
                   "history/*",
                   "tensorboard",
                   "tensorboard/*",
                   "edges",
                   "edges/*",
                   "personal",
                   "personal/*",
                   "sites",
                   "sites/*",
                   "best",
                   "best/*.safetensors"},
                  normal) ||
      (normal == "inference.json" && job.model))
    throw Error(fmt::format("a controller cannot save \"{}\": the result folder needs that name", path));
  require_no_secret_in(normal, path);
  return normal;
}

}  // namespace

void OpenRound::save_file(const std::string& path, Bytes contents) {
  const std::string normal = path_for_controller(path, host_.spec);
  if (has_secrets()) require_no_secret_in(contents.text(), path);
  state_.stored.mutable_files_of_parts()->erase(normal);
  state_.new_files.insert_or_assign(normal, std::move(contents));
}

void OpenRound::save_file_of_parts(const std::string& path, const std::vector<FilePart>& parts) {
  const std::string normal = path_for_controller(path, host_.spec);
  proto::Checkpoint::FileOfParts file;
  for (const FilePart& part : parts) {
    require_no_secret_in(part.text, path);
    auto& stored = *file.add_parts();
    stored.set_text(part.text);
    stored.set_key(part.key);
  }
  state_.new_files.erase(normal);
  google::protobuf::erase_if(*state_.stored.mutable_files(), [&](const auto& whole) { return whole.path() == normal; });
  (*state_.stored.mutable_files_of_parts())[normal] = std::move(file);
}

void OpenRound::append(const std::string& key, std::string_view bytes) {
  if (key.empty()) throw Error("what a controller appends needs a key");
  require_no_secret_in(bytes, key);
  attempt_.appended[key] += bytes;
}

std::string OpenRound::appended(const std::string& key) const {
  std::string all;
  for (const Appended* part : {&attempt_.progress.appended, &attempt_.appended})
    if (part->contains(key)) all += part->at(key);
  return all;
}

}  // namespace muster
