#pragma once

// A date is its days since 1970-01-01, with the time of day as a fraction.

#include <optional>
#include <string>
#include <string_view>

namespace muster::datasets {

inline constexpr const char* iso_date = "%Y-%m-%d";

/// `format` is strptime's. A time such as 14:30 or T14:30:00Z may follow, whether or not the format has one. It
/// counts as the clock on the wall showed it, whatever its offset.
std::optional<double> parse_date(std::string_view text, const std::string& format = iso_date);
/// As in 1985-10-11, or 1985-10-11 14:30:00.
std::string date_text(double days);

}  // namespace muster::datasets
