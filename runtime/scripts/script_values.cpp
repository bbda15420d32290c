#include "scripts/script_values.hpp"

#include <fmt/format.h>

namespace muster::python {

Json json_of(const Metadata& metadata) {
  Json json = Json::object();
  for (const auto& [key, value] : metadata) std::visit([&](const auto& held) { json[key] = held; }, value);
  return json;
}

Json json_of(const Metrics& metrics) {
  Json json = Json::object();
  for (const auto& [name, value] : metrics) json[name] = fmt::to_string(value);
  return json;
}

Metadata metadata_in(const Json& json) {
  Metadata metadata;
  for (const auto& [key, value] : json.items())
    if (value.is_string())
      metadata[key] = value.get<std::string>();
    else if (value.is_boolean())
      metadata[key] = value.get<bool>();
    else
      metadata[key] = value.is_number_integer() ? Value(value.get<std::int64_t>()) : Value(value.get<double>());
  return metadata;
}

Metrics metrics_in(const Json& json) {
  Metrics metrics;
  for (const auto& [name, value] : json.items()) metrics[name] = number_in(value);
  return metrics;
}

double number_in(const Json& text) { return std::strtod(text.get<std::string>().c_str(), nullptr); }

}  // namespace muster::python
