#include "page_files.hpp"

namespace muster::cli {

const std::map<std::string_view, std::string_view>& page_files() {
  static const std::map<std::string_view, std::string_view> files{
#include "page_files.inc"
  };
  return files;
}

}  // namespace muster::cli
