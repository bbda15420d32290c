#include "status_line.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include "core/log.hpp"

namespace muster::cli {

StatusLine::StatusLine() : terminal_(isatty(STDERR_FILENO) != 0) {}

void StatusLine::clear() const {
  if (terminal_) std::fputs("\r\033[K", stderr);
}

void StatusLine::show(double done, const std::string& text, bool notable) {
  if (!terminal_) {
    if (notable && !text.empty() && text != std::exchange(said_, text)) fmt::print(stderr, "{}\n", printable(text));
    return;
  }
  constexpr int width = 20;
  const std::string bar(std::clamp(static_cast<int>(width * done), 0, width), '#');
  winsize size{};
  const int columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
  clear();
  fmt::print(stderr, "{:.{}}", fmt::format("[{:<{}}] {}", bar, width, printable(text)), columns - 1);
}

}  // namespace muster::cli
