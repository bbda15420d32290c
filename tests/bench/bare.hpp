#pragma once

// What the machine can do with no Muster in the way. All times are in seconds.

#include <functional>
#include <vector>

#include "support/federation.hpp"

namespace muster::bench {

double seconds(const std::function<void()>& work);
double median(std::vector<double> values);

/// One empty HTTP request on a kept TLS connection.
double bare_request(const test::Federation& kits);
/// Appending a few bytes to a file and syncing it.
double small_sync(const std::filesystem::path& folder);
/// `bytes` down to each of `sites` and the same back up, over TLS, from and to a buffer that stays in the cache.
/// It is the fastest of several tries, with the sites at once and one after another.
double bare_transfer(const test::Federation& kits, int sites, std::size_t bytes);

}  // namespace muster::bench
