#pragma once

#include <charconv>
#include <sstream>

#include <fmt/format.h>

#include <muster/options.hpp>

namespace muster::controllers {

/// The option `replay`: which updates each round of an earlier run has taken. An entry such as "site-2:7
/// site-1:5:stale" says that its round took site-2's update from the model of round 7, and then dropped site-1's from
/// that of round 5.
class ArrivalOrder {
 public:
  struct Arrival {
    std::string site;
    bool dropped = false;
  };

  explicit ArrivalOrder(Options& options) {
    const auto rounds = options.optional<std::vector<std::string>>(
        "replay", "the order in which updates arrive, which `muster simulate --replay` takes from a result");
    std::map<std::string, int> last_taken;
    for (const std::string& entry : rounds.value_or(std::vector<std::string>())) {
      const int round = static_cast<int>(taken_.size()) + 1;
      taken_.emplace_back();
      started_.emplace_back();
      std::istringstream words(entry);
      for (std::string word; words >> word;) {
        const std::string site = word.substr(0, word.find(':'));
        const char* end = word.data() + word.size();
        int began = 0;
        const std::string_view rest(std::from_chars(&word[std::min(site.size() + 1, word.size())], end, began).ptr,
                                    end);
        if ((!rest.empty() && rest != ":stale") || began <= std::exchange(last_taken[site], round) || began > round)
          options.reject("replay", fmt::format("\"{}\" cannot arrive in round {}: it must be SITE:ROUND, with a round "
                                               "after that site's last arrival, and not after this one",
                                               word, round));
        taken_.back().push_back({site, !rest.empty()});
        started_.at(began - 1).push_back(site);
      }
    }
  }

  /// Rounds past the end of the record take updates as they come.
  bool covers(int round) const { return std::cmp_less_equal(round, taken_.size()); }
  const std::vector<std::string>& started_in(int round) const { return started_.at(round - 1); }
  const std::vector<Arrival>& taken_in(int round) const { return taken_.at(round - 1); }

 private:
  std::vector<std::vector<std::string>> started_;
  std::vector<std::vector<Arrival>> taken_;
};

}  // namespace muster::controllers
