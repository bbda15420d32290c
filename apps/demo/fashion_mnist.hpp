#pragma once

#include <filesystem>
#include <stop_token>
#include <string>

namespace muster::cli {

/// Returns a folder that holds Fashion-MNIST's four files, with their checksums verified. It is that of Debian's
/// package if installed, or else the per-user cache, filled from that package or from the publisher.
/// With MUSTER_FASHION_MNIST_URL set, the cache is filled from that address alone.
std::filesystem::path find_fashion_mnist(const std::stop_token& stop);

/// A site.yml that names the files in `folder` as the dataset "fashion".
std::string fashion_site_yaml(const std::filesystem::path& folder);

}  // namespace muster::cli
