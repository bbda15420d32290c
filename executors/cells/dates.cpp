#include "cells/dates.hpp"

#include <chrono>
#include <cmath>
#include <ctime>

#include <fmt/chrono.h>

namespace muster::datasets {
namespace {

constexpr double day_seconds = 86'400;

/// Moves `rest` past what `format` has read, if it fits.
bool take(const char*& rest, const char* format, std::tm& parts) {
  const char* end = strptime(rest, format, &parts);
  if (end != nullptr) rest = end;
  return end != nullptr;
}

}  // namespace

std::optional<double> parse_date(std::string_view text, const std::string& format) {
  const std::string whole(text.substr(0, 100));
  std::tm parts{.tm_mday = 1};
  const char* rest = whole.c_str();
  if (!take(rest, format.c_str(), parts)) return std::nullopt;
  if (std::tm time{}; take(rest, "T%H:%M", time) || (*rest == ' ' && take(rest, " %H:%M", time))) {
    take(rest, ":%S", time);
    if (*rest == '.')
      rest +=
          1 + std::string_view(rest + 1).substr(0, std::string_view(rest + 1).find_first_not_of("0123456789")).size();
    if (take(rest, " %p", time)) time.tm_hour = (time.tm_hour % 12) + (std::tolower(rest[-2]) == 'p' ? 12 : 0);
    take(rest, "%z", time);
    std::tie(parts.tm_hour, parts.tm_min, parts.tm_sec) = std::tie(time.tm_hour, time.tm_min, time.tm_sec);
  }
  namespace calendar = std::chrono;
  const calendar::year_month_day day(calendar::year(parts.tm_year + 1900), calendar::month(parts.tm_mon + 1),
                                     calendar::day(parts.tm_mday));
  // strptime takes 85 for the year 85, and the 31st of any month.
  if (*rest != 0 || !day.ok() || day.year() < calendar::year(1000)) return std::nullopt;
  const auto seconds = (((parts.tm_hour * 60L) + parts.tm_min) * 60) + parts.tm_sec;
  return static_cast<double>(calendar::sys_days(day).time_since_epoch().count()) +
         (static_cast<double>(seconds) / day_seconds);
}

std::string date_text(double days) {
  const std::tm parts = fmt::gmtime(static_cast<std::time_t>(std::llround(days * day_seconds)));
  return days == std::floor(days) ? fmt::format("{:%F}", parts) : fmt::format("{:%F %T}", parts);
}

}  // namespace muster::datasets
