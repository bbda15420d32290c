#include "steward/audit_trail.hpp"

#include <fstream>
#include <map>

#include "core/base/audit.hpp"
#include "core/base/digest.hpp"
#include "core/base/formats.hpp"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_sentences = 100;

void add_sentence(std::vector<std::string>& sentences, std::string sentence) {
  if (sentences.size() < most_sentences) sentences.push_back(std::move(sentence));
}

std::ifstream open_log(const fs::path& file) {
  std::ifstream log(file);
  if (!log) throw_system_error("cannot read " + file.string());
  return log;
}

class TrailReader {
 public:
  TrailReader(const fs::path& workspace, const std::string& earlier_seal) {
    for (const fs::path& file : exists(workspace) ? audit_files(workspace) : std::vector<fs::path>()) add_file(file);
    if (files_.empty() && !exists(workspace / "audit.jsonl"))
      throw InputError(workspace.string() +
                       (exists(workspace / "jobs")
                            ? " has jobs and no audit.jsonl, so its records have been lost or moved"
                            : " has no audit.jsonl; give the site's --workspace"));
    if (earlier_seal.empty()) return;
    if (earlier_seal.size() != 64 || earlier_seal.find_first_not_of("0123456789abcdefABCDEF") != std::string::npos)
      throw InputError("a --seal is 64 digits and letters from a to f; give all of it, as this command printed it");
    sought_[to_hex(from_hex(earlier_seal))] =
        "No record has the seal that you gave, so the log has been cut short or written anew.";
  }

  AuditTrail read(const std::function<void(const Json&)>& visit) {
    for (const auto& [first, file] : files_) read_file(file, visit);
    for (auto& [digest, sentence] : sought_) add_sentence(trail_.faults, std::move(sentence));
    return std::move(trail_);
  }

 private:
  void add_file(const fs::path& file) {
    std::string first;
    if (std::ifstream log = open_log(file); !std::getline(log, first)) return;
    const auto twin = std::ranges::find(files_, first, &std::pair<std::string, fs::path>::first);
    if (twin != files_.end()) {
      fs::path shorter = file;
      if (file_size(file) >= file_size(twin->second)) std::swap(shorter, twin->second);
      if (shorter.filename() == "audit.jsonl")
        add_sentence(trail_.faults, "audit.jsonl is shorter than a copy of it, so it has been cut short.");
      return add_sentence(trail_.notes, fmt::format("{} begins as {} does, so it is taken for a copy, and not counted.",
                                                    shorter.filename().string(), twin->second.filename().string()));
    }
    files_.emplace_back(first, file);
    // Two processes may each have written a line as the file was renamed, so the link need not be to a last line.
    if (const std::string link = text_in(Json::parse(first, nullptr, false), "previous"); !link.empty())
      sought_[link] = fmt::format(
          "The record before the first of {} is not in the workspace: earlier records have been changed, removed, or "
          "compressed, or given a name that does not begin with audit.jsonl.",
          file.filename().string());
  }

  void read_file(const fs::path& file, const std::function<void(const Json&)>& visit) {
    std::ifstream log = open_log(file);
    const std::string name = file.filename();
    bool chained = false;
    std::size_t number = 1;
    for (std::string line; std::getline(log, line); ++number) {
      const std::string before = std::exchange(trail_.seal, sha256(line));
      sought_.erase(trail_.seal);
      const Json record = Json::parse(line, nullptr, false);
      const std::int64_t format = count_in(record, "format");
      if (format < 1) {
        add_sentence(trail_.notes,
                     fmt::format("Line {} of {} is no whole record, as after a loss of power.", number, name));
        continue;
      }
      require_known_format(file, static_cast<int>(std::min<std::int64_t>(format, 1000)), audit_format);
      const std::string link = text_in(record, "previous");
      if (format == 1 && chained)
        add_sentence(trail_.faults, fmt::format("Line {} of {} is not chained, though those before it are: it has been "
                                                "changed or added, or release 1 has run here again.",
                                                number, name));
      if (format > 1 && number > 1 && link != before)
        add_sentence(trail_.faults,
                     fmt::format("Line {} of {}, of {}, does not follow the line before it: that one has been "
                                 "changed, or records between them have been removed.",
                                 number, name, text_in(record, "time")));
      if (format > 1 && number == 1 && link.empty() && trail_.records > 0)
        add_sentence(trail_.faults, fmt::format("{} starts a new chain, so records before it may be missing.", name));
      chained = chained || format > 1;
      trail_.unchained += format == 1 ? 1 : 0;
      ++trail_.records;
      visit(record);
    }
    if (log.bad()) throw_system_error("cannot read " + file.string());
  }

  /// Each after its first line.
  std::vector<std::pair<std::string, fs::path>> files_;
  /// Digests that some line must have, each with what it means if none has.
  std::map<std::string, std::string> sought_;
  AuditTrail trail_;
};

}  // namespace

std::string text_in(const Json& record, const char* key) {
  const auto value = record.find(key);
  return value != record.end() && value->is_string() ? value->get<std::string>() : "";
}

std::int64_t count_in(const Json& record, const char* key) {
  const auto value = record.find(key);
  return value != record.end() && value->is_number_integer()
             ? std::clamp<std::int64_t>(value->get<std::int64_t>(), 0, std::int64_t{1} << 48U)
             : 0;
}

AuditTrail read_audit_trail(const fs::path& workspace, const std::string& earlier_seal,
                            const std::function<void(const Json& record)>& visit) {
  return TrailReader(workspace, earlier_seal).read(visit);
}

}  // namespace muster::cli
