#include "sweep/sweep_folder.hpp"

#include <nlohmann/json.hpp>

#include "core/base/digest.hpp"
#include "core/base/file.hpp"
#include "core/base/formats.hpp"
#include "site/site_config.hpp"
#include "wire/job_files.hpp"

namespace muster::cli {
namespace {

constexpr int sweep_format = 2;

using Paths = std::set<std::filesystem::path>;

/// Adds each file that a value of the setting is the path of, or that lies in such a folder.
void add_files_named(const Setting& setting, const std::filesystem::path& folder, Paths& files) {
  for (const Setting& item : setting.items) add_files_named(item, folder, files);
  if (setting.text.empty()) return;
  const std::filesystem::path path = setting.path.empty() ? folder / setting.text : std::filesystem::path(setting.path);
  std::error_code no_path;
  if (is_regular_file(path, no_path)) files.insert(path.lexically_normal());
  if (setting.path.empty() || !is_directory(path, no_path)) return;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(
           path, std::filesystem::directory_options::follow_directory_symlink))
    if (entry.is_regular_file() && !entry.path().filename().string().starts_with('.'))
      files.insert(entry.path().lexically_normal());
}

/// Each site's site.yml, and the files of its datasets.
Paths files_of_sites(const std::filesystem::path& sites) {
  Paths files;
  if (!sites.is_absolute()) return files;
  for (const auto& site : std::filesystem::directory_iterator(sites)) {
    if (!exists(site.path() / "site.yml")) continue;
    const SiteConfig config = SiteConfig::load(*files.insert(site.path() / "site.yml").first);
    config.check();
    for (const ComponentEntry& dataset : config.own.datasets) add_files_named(*dataset.setting, site.path(), files);
  }
  return files;
}

}  // namespace

void claim_sweep_folder(const std::filesystem::path& out, const SweepPlan& plan, const std::filesystem::path& file) {
  const FileSet job_files = read_whole_job_folder(plan.job);
  std::string inputs = plan.sites;
  for (const auto& one : job_files.list.files())
    if (!equivalent(plan.job / one.path(), file)) inputs += digest_of({one.path(), one.sha256()});
  const Paths data_files = files_of_sites(plan.sites);
  std::string data;
  for (const std::filesystem::path& path : data_files) data += digest_of({path.string(), sha256(file_bytes(path))});
  const nlohmann::json stamp{{"format", sweep_format}, {"inputs", sha256(inputs)}, {"data", sha256(data)}};

  const std::filesystem::path stamp_file = out / "sweep.json";
  if (!exists(stamp_file)) {
    require_empty_folder(out);
  } else {
    const auto stored = nlohmann::json::parse(read_text(stamp_file), nullptr, false);
    require_known_format(stamp_file, stored.is_object() ? stored.value("format", 0) : 0, sweep_format);
    // Format 1 has no digest of the data, so their files must be older than it.
    const auto is_newer = [&](const std::filesystem::path& path) {
      return last_write_time(path) > last_write_time(stamp_file);
    };
    if (stored.value("inputs", "") != sha256(inputs) ||
        (stored.contains("data") ? stored["data"] != stamp["data"] : std::ranges::any_of(data_files, is_newer)))
      throw InputError(fmt::format(
          "{} holds a sweep of another job or other sites, or of data that have changed since; choose another folder",
          out.string()));
  }
  write_file(stamp_file, stamp.dump() + "\n");
}

}  // namespace muster::cli
