#pragma once

#include <string>

namespace muster::cli {

/// The last line of a terminal on stderr, with a progress bar.
class StatusLine {
 public:
  StatusLine();
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine() { clear(); }

  void clear() const;
  /// Without a terminal, text that is `notable` gets a line of its own, once.
  void show(double done, const std::string& text, bool notable);

 private:
  bool terminal_;
  std::string said_;
};

}  // namespace muster::cli
