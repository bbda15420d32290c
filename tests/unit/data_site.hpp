#pragma once

#include <numeric>

#include <muster/testing.hpp>

#include "core/base/file.hpp"
#include "support/check.hpp"

namespace muster::test {

/// A site with one dataset, whose files the test writes.
struct Site {
  Site(const std::map<std::string, std::string>& files, std::string entry, const std::string& data) {
    for (const auto& [name, contents] : files) write_file(folder.path() / name, contents);
    for (std::size_t at = 0; (at = entry.find('@')) != std::string::npos;)
      entry.replace(at, 1, folder.path().string() + "/");
    kit.emplace(TestKit::Setup{.model = "{type: zeros, values: 1}", .datasets = "d: {" + entry + "}", .data = data});
  }

  Samples samples(const std::string& split) {
    return {
        kit->context(),
        "d",
        split,
        {{mean_key("age"), 50.0}, {deviation_key("age"), 10.0}, {mean_key("dose"), 1.0}, {deviation_key("dose"), 2.0}}};
  }
  Batch all() {
    Rows rows(samples("train").size());
    std::iota(rows.begin(), rows.end(), 0);
    return samples("train").read(rows);
  }
  /// The fault's detail. What would go to the server must name neither the file nor `secret`.
  std::string fault(const std::string& secret = "secret") {
    try {
      all();
    } catch (const DataError& error) {
      for (const std::string& word : {folder.path().string(), secret})
        CHECK(std::string(error.what()).find(word) == std::string::npos);
      return error.detail();
    }
    return "no fault";
  }

  TemporaryFolder folder;
  std::optional<TestKit> kit;
};

}  // namespace muster::test
