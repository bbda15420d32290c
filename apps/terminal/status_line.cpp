#include "terminal/status_line.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include "core/base/log.hpp"

namespace muster::cli {

std::string progress_bar(double done) {
  constexpr int width = 20;
  return fmt::format("[{:<{}}]", std::string(std::clamp(static_cast<int>(width * done), 0, width), '#'), width);
}

StatusLine::StatusLine() : terminal_(isatty(STDERR_FILENO) != 0) {}

void StatusLine::clear() {
  if (!terminal_) return;
  for (; details_ > 0; --details_) std::fputs("\033[A", stderr);
  std::fputs("\r\033[J", stderr);
}

void StatusLine::show(double done, const std::string& text, bool notable, const std::vector<std::string>& details) {
  if (!terminal_) {
    if (notable && !text.empty() && text != std::exchange(said_, text)) fmt::print(stderr, "{}\n", printable(text));
    return;
  }
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row < 2)
    size = {.ws_row = 24, .ws_col = 80};
  clear();
  std::string lines = fmt::format("{:.{}}", progress_bar(done) + " " + printable(text), size.ws_col - 1);
  for (; details_ < std::min<std::size_t>(details.size(), size.ws_row - 2); ++details_)
    lines += fmt::format("\n{:.{}}", printable(details[details_]), size.ws_col - 1);
  std::fputs(lines.c_str(), stderr);
}

}  // namespace muster::cli
