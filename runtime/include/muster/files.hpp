#pragma once

#include <filesystem>

#include <muster/bytes.hpp>

namespace muster {

/// The file's contents, read on demand. Throws InputError unless it is a regular file that can be read.
Bytes file_bytes(const std::filesystem::path& path);

/// Replaces the file durably, whole or not at all, and makes its folder if need be.
void save_file(const std::filesystem::path& path, const Bytes& contents);

/// The folder that holds Muster's bin/, lib/ and share/.
std::filesystem::path install_prefix();

}  // namespace muster
