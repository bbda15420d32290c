#include "wire/job_files.hpp"

#include <fmt/format.h>
#include <fnmatch.h>
#include <openssl/err.h>
#include <openssl/evp.h>

#include <muster/files.hpp>
#include <muster/text.hpp>

#include "core/base/digest.hpp"
#include "core/base/file.hpp"
#include "core/job/option_reader.hpp"
#include "core/tensor/model_folder.hpp"
#include "wire/openssl.hpp"

namespace muster {
namespace {

/// A build folder, a result folder, or a sweep's folder or archive, which users leave inside their job's.
bool is_output(std::filesystem::path folder) {
  using std::filesystem::exists;
  if (folder.extension() == ".zip") return exists(folder.replace_extension() / "sweep.json");
  std::error_code unreadable;
  return exists(folder / "CMakeCache.txt", unreadable) || exists(folder / "sweep.json", unreadable) ||
         (exists(folder / "rounds.jsonl", unreadable) && exists(folder / "summary.json", unreadable));
}

/// As in a shell, `*` stays within one name and `**` crosses folders. A folder stands for all that is in it.
bool glob_fits(const std::string& glob, const std::string& path) {
  const std::size_t deep = glob.find("**");
  if (deep == std::string::npos)
    return path == glob || path.starts_with(glob + "/") ||
           fnmatch(glob.c_str(), path.c_str(), FNM_PATHNAME | FNM_LEADING_DIR) == 0;
  const bool no_folder = glob.compare(deep, 3, "**/") == 0 && glob_fits(std::string(glob).erase(deep, 3), path);
  return no_folder || fnmatch(glob.c_str(), path.c_str(), FNM_LEADING_DIR) == 0;
}

/// Whether the glob could fit something below this folder.
bool glob_enters(const std::string& glob, const std::filesystem::path& folder) {
  const std::filesystem::path parts(glob);
  auto name = folder.begin();
  for (auto part = parts.begin(); part != parts.end() && name != folder.end(); ++part, ++name) {
    if (part->string().find("**") != std::string::npos) return true;
    if (!matches_any({*part}, *name)) return false;
  }
  return true;
}

class FileChoice {
 public:
  FileChoice(std::filesystem::path folder, std::vector<std::string> globs)
      : folder_(std::move(folder)), globs_(std::move(globs)) {
    if (!exists(folder_)) throw InputError("there is no folder " + folder_.string());
    if (!is_directory(folder_)) throw InputError(folder_.string() + " is a file; give the folder that holds job.yml");
    if (!is_regular_file(folder_ / "job.yml"))
      throw InputError(fmt::format("{} is not a job folder: it has no job.yml", folder_.string()));
  }

  void follow(const std::vector<std::string>& overrides) {
    Setting root = parse_yaml(read_text(folder_ / "job.yml"), folder_ / "job.yml");
    for (const std::string& assignment : overrides) apply_override(root, assignment);
    for (const char* part : {"model", "server", "site"})
      if (const Setting* entry = root.find(part)) add_names(*entry);
    if (const Setting* model = root.find("model")) add_model_folders(*model);
    OptionSource source;
    OptionReader reader(root, "a job", source);
    std::vector<std::string> included;
    for (const std::string& given : reader.get<std::vector<std::string>>("include", {}, "")) {
      std::string glob = std::filesystem::path(given).lexically_normal();
      if (glob.ends_with('/')) glob.pop_back();
      add_name(glob);
      globs_.push_back(included.emplace_back(glob == "." ? "*" : glob));
    }
    walk("");
    for (const std::string& glob : included)
      if (std::ranges::none_of(chosen_, [&](const std::string& path) { return glob_fits(glob, path); }))
        reader.reject("include",
                      fmt::format("\"{}\" fits no file inside the job's folder{}", glob, suggest(glob, left_)));
  }

  /// Returns whether it has chosen anything in the folder.
  bool walk(const std::filesystem::path& below) {
    bool any = false;
    for (const auto& entry :
         std::set<std::filesystem::directory_entry>(std::filesystem::directory_iterator(folder_ / below), {})) {
      const std::filesystem::path path = below / entry.path().filename();
      const std::size_t left_before = left_.size();
      const bool chosen = entry.is_directory() ? enter(entry, path) : take(entry, path);
      any = any || chosen;
      if (chosen || is_hidden(path.filename())) continue;
      left_.resize(left_before);
      left_.push_back(path.string() + (entry.is_directory() ? "/" : ""));
    }
    return any;
  }

  JobFiles files() const {
    JobFiles files{.left_behind = left_};
    for (const std::filesystem::path& path : chosen_) {
      const Bytes bytes = unopened_file_bytes(folder_ / path);
      files.carried.add(path, bytes, sha256(bytes));
    }
    return files;
  }

 private:
  static bool is_hidden(const std::string& name) {
    return name.starts_with('.') || name.ends_with('~') || name == "__pycache__";
  }

  /// The job names each file that a value of one of its components is the path of. These four keys name other things.
  void add_names(const Setting& setting) {
    if (matches_any({"type", "tasks", "sites", "dataset"}, setting.key)) return;
    for (const Setting& item : setting.items) add_names(item);
    if (setting.form != Setting::Form::scalar) return;
    add_name(setting.text);
    // As in "model.py:build".
    add_name(setting.text.substr(0, setting.text.rfind(':')));
    if (setting.text.starts_with('-')) add_name(setting.text.substr(setting.text.find('=') + 1));
  }

  /// A Hugging Face folder stands for its weights and settings, and a model's `config` for the settings beside it.
  void add_model_folders(const Setting& model) {
    for (const Setting& option : model.items) {
      const auto path = std::filesystem::path(option.text).lexically_normal();
      if (option.key == "type" || path.empty() || path.is_absolute() || *path.begin() == "..") continue;
      std::vector<std::filesystem::path> files;
      if (is_model_folder(folder_ / path))
        files = model_folder_files(folder_ / path);
      else if (option.key == "config" && exists(folder_ / path))
        files = settings_files(folder_ / path);
      for (const std::filesystem::path& file : files) add_name(file.lexically_relative(folder_));
    }
  }

  void add_name(const std::string& text) {
    const auto path = std::filesystem::path(text).lexically_normal();
    std::error_code no_path;
    if (path.empty() || path.is_absolute() || *path.begin() == ".." || !is_regular_file(folder_ / path, no_path))
      return;
    for (auto part = path; !part.empty(); part = part.parent_path()) named_.insert(part);
  }

  /// Whether a glob may choose the path. Only its name chooses what is hidden or is another command's output.
  bool is_plain(const std::filesystem::path& path) const {
    for (auto part = path; !part.empty(); part = part.parent_path())
      if (is_hidden(part.filename()) || is_output(folder_ / part)) return false;
    return true;
  }

  static void require_no_link(const std::filesystem::directory_entry& entry) {
    if (entry.is_symlink() || !(entry.is_regular_file() || entry.is_directory()))
      throw InputError(
          fmt::format("{} is a link or a special file; a job can carry only files and folders", entry.path().string()));
  }

  bool enter(const std::filesystem::directory_entry& entry, const std::filesystem::path& path) {
    const auto enters = [&](const std::string& glob) { return glob_enters(glob, path); };
    if (!named_.contains(path) && !(std::ranges::any_of(globs_, enters) && is_plain(path))) return false;
    if (!entry.is_symlink()) return walk(path);
    return take(entry, path);
  }

  bool take(const std::filesystem::directory_entry& entry, const std::filesystem::path& path) {
    const auto fits = [&](const std::string& glob) { return glob_fits(glob, path); };
    if (!named_.contains(path) && !(std::ranges::any_of(globs_, fits) && is_plain(path))) return false;
    require_no_link(entry);
    limits_.add(entry.file_size());
    chosen_.push_back(path);
    return true;
  }

  const std::filesystem::path folder_;
  std::vector<std::string> globs_;
  /// The files that the job names, and the folders above them.
  std::set<std::filesystem::path> named_;
  JobLimits limits_;
  std::vector<std::filesystem::path> chosen_;
  std::vector<std::string> left_;
};

/// As PEM, also inside JSON or a tar file, or as DER. A program that only mentions PEM's first line holds none.
bool holds_private_key(std::string_view text) {
  constexpr std::string_view begin = "PRIVATE KEY-----";
  constexpr std::string_view base64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  for (std::size_t at = text.find(begin); at != std::string_view::npos; at = text.find(begin, at + 1)) {
    std::string_view body = text.substr(at + begin.size(), 200);
    while (body.starts_with("\\n") || body.starts_with("\\r") || body.find_first_of(" \t\r\n") == 0)
      body.remove_prefix(body.front() == '\\' ? 2 : 1);
    if (body.starts_with("Proc-Type:") || std::min(body.find_first_not_of(base64), body.size()) >= 60) return true;
  }
  if (text.size() > 16384 || !text.starts_with('\x30')) return false;
  const auto* der = reinterpret_cast<const unsigned char*>(text.data());
  const openssl::Key key(d2i_AutoPrivateKey(nullptr, &der, std::ssize(text)));
  ERR_clear_error();
  return key != nullptr;
}

}  // namespace

void JobLimits::add(std::size_t size) {
  constexpr std::size_t max_files = 10'000;
  constexpr std::size_t max_bytes = std::size_t{64} << 30U;
  if (++files_ > max_files) throw InputError(fmt::format("a job can have at most {} files", max_files));
  if (size > max_bytes - bytes_) throw InputError(fmt::format("a job can have at most {} GiB", max_bytes >> 30U));
  bytes_ += size;
}

JobFiles read_job_folder(const std::filesystem::path& folder, const std::vector<std::string>& overrides) {
  FileChoice choice(folder, {"job.yml", "scripts", "plugins"});
  choice.follow(overrides);
  JobFiles files = choice.files();
  refuse_secrets(folder, files.carried.list);
  return files;
}

FileSet read_whole_job_folder(const std::filesystem::path& folder) {
  FileChoice choice(folder, {"*"});
  choice.walk("");
  return choice.files().carried;
}

void refuse_secrets(const std::filesystem::path& folder, const proto::FileList& files) {
  constexpr std::size_t searched = std::size_t{16} << 20U;
  for (const proto::FileEntry& file : files.files()) {
    const std::filesystem::path path = folder / file.path();
    if (path.extension() == ".safetensors" && file.size() > searched) continue;
    const Bytes bytes = file_bytes(path);
    const bool of_kit = path.filename() == "kit.yml" && exists(path.parent_path() / "ca.pem");
    if (of_kit || matches_any({".p12", ".pfx"}, path.extension()) ||
        holds_private_key(bytes.slice(0, std::min(bytes.size(), searched)).text()))
      throw InputError(fmt::format("{} {}, which every site would get; move it out of what the job carries",
                                   file.path(), of_kit ? "belongs to a kit" : "holds a private key"));
  }
}

void mark_as_inspected(const std::filesystem::path& folder) {
  write_file(folder / inspected_mark,
             std::string("While this file is here, Muster runs none of this folder's code.\n"));
}

}  // namespace muster
