#pragma once

#include <string>

#include <muster/options.hpp>

namespace muster {

/// `text` as the option's type, within its range and choices. Throws InputError that says what it must be instead.
Value parse_option_value(const OptionSpec& spec, const std::string& text);
/// Text that parses back to `value`.
std::string format_option_value(const OptionSpec& spec, const Value& value);
/// As in "a whole number of at least 1".
std::string describe_option_value(const OptionSpec& spec);

/// In the largest unit that shows it exactly, as in "90s".
std::string format_duration(Duration duration);

}  // namespace muster
