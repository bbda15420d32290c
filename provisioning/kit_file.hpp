#pragma once

// Writes what Kit::load reads.

#include "core/job/setting.hpp"
#include "wire/kit.hpp"

namespace muster {

Setting list_setting(const std::vector<std::string>& items);
Setting identity_setting(const Identity& identity);
/// A kit that has no certificate yet needs its holder named.
std::string kit_yaml(const Kit& kit, bool with_holder);

}  // namespace muster
