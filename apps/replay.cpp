#include "replay.hpp"

#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <muster/files.hpp>

#include "core/base/file.hpp"
#include "core/tensor/unchanged.hpp"

namespace muster::cli {
namespace {

/// One round's entry in the option `replay`.
std::string arrivals_in(const nlohmann::json& attempt) {
  std::map<int, std::string> arrivals;
  for (const auto& [site, entry] : attempt.at("sites").items())
    if (entry.contains("arrival"))
      arrivals[entry["arrival"]] =
          fmt::format("{}:{}{}", site, entry.at("began_in").dump(), entry.at("status") == "stale" ? ":stale" : "");
  return fmt::to_string(fmt::join(std::views::values(arrivals), " "));
}

}  // namespace

std::vector<std::string> recorded_arrivals(const std::filesystem::path& result, const JobSpec& job) {
  const std::filesystem::path file = result / "rounds.jsonl";
  const std::string lines = read_text(file, -1);
  std::map<std::size_t, std::vector<std::string>> rounds_by_controller;
  for (std::size_t number = 0; const auto line : std::views::split(lines, '\n')) {
    ++number;
    try {
      const auto attempt = line.empty() ? nlohmann::json() : nlohmann::json::parse(line.begin(), line.end());
      std::string arrivals = attempt.is_null() || attempt.at("result") != "ok" ? "" : arrivals_in(attempt);
      if (arrivals.empty()) continue;
      // A round that was skipped keeps its place, with no arrival.
      std::vector<std::string>& rounds = rounds_by_controller[attempt.at("controller")];
      rounds.resize(std::clamp<std::size_t>(attempt.at("round"), 1, number));
      rounds.back() = std::move(arrivals);
    } catch (const nlohmann::json::exception&) {
      throw InputError(
          fmt::format("{}:{}: this is no whole record of a round; download the result again", file.string(), number));
    }
  }
  if (rounds_by_controller.empty())
    throw InputError(fmt::format("{} has no asynchronous round, so there is no order to replay", file.string()));
  std::vector<std::string> overrides;
  for (const auto& [controller, rounds] : rounds_by_controller) {
    if (controller >= job.server.actors.size() || job.server.actors[controller].setting->find("buffer") == nullptr)
      throw InputError(fmt::format("--replay: {} is of another job, whose controller {} had asynchronous rounds",
                                   result.string(), controller));
    overrides.push_back(fmt::format("server.controllers.{}.replay={}", controller, nlohmann::json(rounds).dump()));
  }
  return overrides;
}

std::string compare_with_original(const std::filesystem::path& replayed, const std::filesystem::path& original) {
  const char* model = "model.safetensors";
  if (!exists(original / model) || !exists(replayed / model))
    return fmt::format("warning: there is no {} to compare the replay's with", model);
  if (same_bytes(file_bytes(replayed / model), file_bytes(original / model)))
    return fmt::format("The replay has given the same model as {}, byte for byte.", original.string());
  return fmt::format(
      "warning: the replay has given another model than {}. The job, its rounds, its seed, the data or the kind of "
      "machine differ, it adds noise, or other sites have answered an evaluation that decided when to stop.",
      original.string());
}

}  // namespace muster::cli
