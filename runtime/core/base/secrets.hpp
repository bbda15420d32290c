#pragma once

// The values that this process has taken from its environment or from files as options, and must never show.

#include <string>
#include <string_view>

#include <muster/payload.hpp>

namespace muster {

/// From now on, without_secrets() hides it. A value of fewer than 4 characters is not kept, since hiding each "1" or
/// "on" would both spoil every message and give the value away.
void keep_secret(const std::string& value);
/// `text` with "[secret]" in the place of each one.
std::string without_secrets(std::string_view text);
/// Whether binary data holds one of 8 characters or more. A shorter one could be there by chance.
bool holds_secret(std::string_view bytes);
/// The same for text. A number that holds a secret becomes the text "[secret]".
Value without_secrets_in(const Value& value);
bool has_secrets();

}  // namespace muster
