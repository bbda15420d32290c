#include "core/base/disk.hpp"

#include <muster/error.hpp>

#include "core/base/digest.hpp"
#include "core/base/file.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

class RealDisk final : public Disk {
 public:
  std::unique_ptr<NewFile> create(const fs::path& path, unsigned mode) override {
    return std::make_unique<RealFile>(File::create(path, mode));
  }

  Bytes read(const fs::path& path) override { return file_bytes(path); }
  bool exists(const fs::path& path) override { return fs::exists(path); }

  std::vector<std::string> list(const fs::path& folder) override {
    std::vector<std::string> names;
    if (fs::exists(folder))
      for (const auto& entry : fs::directory_iterator(folder)) names.push_back(entry.path().filename());
    return names;
  }

  void make_folder(const fs::path& folder) override { fs::create_directory(folder); }
  void rename(const fs::path& from, const fs::path& to) override { fs::rename(from, to); }
  void remove(const fs::path& path) override { fs::remove(path); }
  void sync_folder(const fs::path& folder) override { muster::sync_folder(folder); }
  std::shared_ptr<void> lock(const fs::path& folder) override {
    return std::make_shared<File>(File::await_lock(folder));
  }

 private:
  class RealFile final : public NewFile {
   public:
    explicit RealFile(File file) : file_(std::move(file)) {}
    void write(const Blob& contents) override { file_.write_whole(contents); }
    void sync() override { file_.sync(); }

   private:
    File file_;
  };
};

}  // namespace

Disk& real_disk() {
  static RealDisk disk;
  return disk;
}

// Each folder lasts before the next is made in it. So a process that is killed here leaves at most one that does not,
// and that is the deepest.
void Disk::make_folders(const fs::path& folder) {
  std::vector<fs::path> missing;
  fs::path deepest = fs::absolute(folder);
  for (; !exists(deepest); deepest = deepest.parent_path()) missing.push_back(deepest);
  if (missing.empty()) return;
  try {
    sync_folder(deepest.parent_path());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): Muster has made nothing in a folder that it cannot open
  }
  for (; !missing.empty(); missing.pop_back()) {
    make_folder(missing.back());
    sync_folder(missing.back().parent_path());
  }
}

void Disk::settle_folder(const fs::path& folder) {
  if (exists(folder))
    sync_folder(fs::absolute(folder).parent_path());
  else
    make_folders(folder);
}

void Disk::replace(const fs::path& path, const Blob& contents, unsigned mode) {
  const fs::path folder = fs::absolute(path).parent_path();
  make_folders(folder);
  const fs::path part = folder / (".part-" + random_name());
  const std::unique_ptr<NewFile> file = create(part, mode);
  try {
    file->write(contents);
    file->sync();
    rename(part, path);
  } catch (...) {
    remove(part);
    throw;
  }
  sync_folder(folder);
}

}  // namespace muster
