#pragma once

// What the reader and the writer of model.json share.

#include <nlohmann/json.hpp>

namespace muster::boosting {

/// With float32 numbers, so that each is written with the digits that XGBoost reads back to the same value.
using Json = nlohmann::basic_json<std::map, std::vector, std::string, bool, std::int64_t, std::uint64_t, float>;

/// The model's attribute that maps each feature which XGBoost would refuse by its own name, from its name in the file
/// to that name. It holds JSON, since attributes are texts.
inline constexpr const char* renamed_features = "muster_renamed_features";

}  // namespace muster::boosting
