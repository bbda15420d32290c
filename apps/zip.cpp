#include "zip.hpp"

#include <fstream>

#include <Poco/Zip/Compress.h>

#include <muster/error.hpp>

namespace muster::cli {

void zip_folder(const std::filesystem::path& folder, const std::filesystem::path& file) {
  std::ofstream stream(file, std::ios::binary);
  Poco::Zip::Compress zip(stream, true);
  zip.setStoreExtensions({"safetensors"});
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder))
    if (entry.is_regular_file() && entry.path() != folder / "lock")
      zip.addFile(Poco::Path(entry.path()), Poco::Path(entry.path().lexically_relative(folder.parent_path())),
                  Poco::Zip::ZipCommon::CM_AUTO, Poco::Zip::ZipCommon::CL_NORMAL);
  zip.close();
  stream.close();
  if (!stream) throw Error("cannot write " + file.string());
}

}  // namespace muster::cli
