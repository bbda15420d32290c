#include "demo/fashion_mnist.hpp"

#include <array>
#include <cstdlib>

#include <zlib.h>

#include <muster/process.hpp>

#include "core/base/digest.hpp"
#include "core/base/file.hpp"
#include "core/base/log.hpp"
#include "core/job/setting.hpp"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;

struct DataFile {
  const char* split;
  const char* key;
  const char* name;
  /// Of the unpacked contents, since Debian compresses the files anew.
  const char* sha256;
};

constexpr std::array files{
    DataFile{"train", "images", "train-images-idx3-ubyte.gz",
             "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888"},
    DataFile{"train", "labels", "train-labels-idx1-ubyte.gz",
             "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9"},
    DataFile{"test", "images", "t10k-images-idx3-ubyte.gz",
             "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b"},
    DataFile{"test", "labels", "t10k-labels-idx1-ubyte.gz",
             "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34"},
};
constexpr const char* package = "dataset-fashion-mnist";
constexpr const char* packaged_at = "usr/share/datasets/fashion-mnist";
constexpr const char* publisher = "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion";

std::string variable(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

fs::path cache_folder() {
  if (const fs::path own = variable("MUSTER_CACHE"); !own.empty()) return own;
  if (const fs::path shared = variable("XDG_CACHE_HOME"); !shared.empty()) return shared / "muster";
  return fs::path(variable("HOME")) / ".cache" / "muster";
}

/// The name of a file that is missing or wrong, or null.
const char* first_bad_file(const fs::path& folder) {
  Bytes buffer = Bytes::allocate(std::size_t{48} << 20U);
  for (const DataFile& file : files) {
    const std::unique_ptr<gzFile_s, decltype(&gzclose)> packed(gzopen((folder / file.name).c_str(), "rbe"), gzclose);
    if (!packed) return file.name;
    const std::size_t size = gzfread(buffer.edit().data(), 1, buffer.size(), packed.get());
    if (sha256(buffer.slice(0, size)) != file.sha256) return file.name;
  }
  return nullptr;
}

/// Downloads into a scratch folder. Each method returns where the files are, or throws Error.
class Download {
 public:
  Download(const fs::path& cache, std::stop_token stop) : scratch_(cache), stop_(std::move(stop)) {}

  /// With package lists of its own, apt needs neither root nor an earlier update.
  fs::path from_debian() {
    fs::create_directories(scratch_.path() / "lists" / "partial");
    const std::string lists = "-oDir::State::Lists=" + (scratch_.path() / "lists").string();
    const std::string cache = "-oDir::Cache=" + scratch_.path().string();
    // Root would otherwise switch to the user _apt, which a user namespace may lack.
    const std::string user = "-oAPT::Sandbox::User=root";
    run({"apt-get", "-qq", lists, cache, user, "update"});
    run({"apt-get", "-qq", lists, cache, user, "download", package});
    for (const auto& entry : fs::directory_iterator(scratch_.path()))
      if (entry.path().extension() == ".deb") run({"dpkg-deb", "--extract", entry.path(), "unpacked"});
    return scratch_.path() / "unpacked" / packaged_at;
  }

  fs::path from_address(const std::string& address) {
    for (const DataFile& file : files)
      run({"curl", "--fail", "--silent", "--show-error", "--location", "--connect-timeout", "20", "--speed-time", "60",
           "--max-filesize", "40M", "--create-dirs", "--output", fmt::format("files/{}", file.name), "--url",
           fmt::format("{}/{}", address, file.name)});
    return scratch_.path() / "files";
  }

 private:
  void run(const std::vector<std::string>& command) {
    const fs::path log = scratch_.path() / "log";
    fs::remove(log);
    Process process({.command = command, .out = log, .err = log, .folder = scratch_.path()});
    while (!process.wait_for(Duration(100)))
      if (stop_.stop_requested()) process.stop(Duration(500));
    if (const ExitStatus status = process.wait(); !status.ok()) {
      std::string said = read_text(log);
      said.resize(said.find_last_not_of('\n') + 1);
      std::ranges::replace(said, '\n', ' ');
      throw Error(fmt::format("{} {}: {:.300}", command.front(), status.describe(), said));
    }
  }

  TemporaryFolder scratch_;
  std::stop_token stop_;
};

}  // namespace

fs::path find_fashion_mnist(const std::stop_token& stop) {
  const std::string mirror = variable("MUSTER_FASHION_MNIST_URL");
  if (fs::path installed = fs::path("/") / packaged_at; mirror.empty() && first_bad_file(installed) == nullptr)
    return installed;
  fs::path cached = fs::absolute(cache_folder()) / "fashion-mnist";
  if (first_bad_file(cached) == nullptr) return cached;

  std::string faults;
  const std::string debian = fmt::format("Debian's package {}", package);
  for (const std::string& source : mirror.empty() ? std::vector<std::string>{debian, publisher} : std::vector{mirror}) {
    fmt::print(stderr, "Fetching Fashion-MNIST (30 MB; Zalando Research, MIT licence) from {}\n", source);
    try {
      Download download(cached.parent_path(), stop);
      const fs::path fetched = source == debian ? download.from_debian() : download.from_address(source);
      if (const char* bad = first_bad_file(fetched)) throw Error(fmt::format("{} does not match its checksum", bad));
      for (const DataFile& file : files) write_file(cached / file.name, file_bytes(fetched / file.name));
      return cached;
    } catch (const Error& error) {
      if (stop.stop_requested()) throw Error("interrupted");
      faults += fmt::format("from {}: {}; ", source, error.what());
    }
  }
  throw Error(
      fmt::format("cannot get Fashion-MNIST {}you can put its four .gz files into {}", faults, cached.string()));
}

std::string fashion_site_yaml(const fs::path& folder) {
  Setting root;
  Setting& dataset = root.put("datasets", {}).put("fashion", {});
  dataset.put("format", Setting::scalar("idx"));
  for (const DataFile& file : files) {
    Setting* split = dataset.find(file.split);
    (split != nullptr ? *split : dataset.put(file.split, {})).put(file.key, Setting::scalar(folder / file.name));
  }
  return to_yaml(root);
}

}  // namespace muster::cli
