#pragma once

#include <string>
#include <vector>

namespace muster::cli {

/// As in "[#####     ]".
std::string progress_bar(double done);

/// The last lines of a terminal on stderr, with a progress bar.
class StatusLine {
 public:
  StatusLine();
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine() { clear(); }

  void clear();
  /// Without a terminal, text that is `notable` gets a line of its own, once, and `details` are left out.
  void show(double done, const std::string& text, bool notable, const std::vector<std::string>& details = {});

 private:
  bool terminal_;
  std::string said_;
  std::size_t details_ = 0;
};

}  // namespace muster::cli
