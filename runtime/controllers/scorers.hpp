#pragma once

#include <muster/controller.hpp>
#include <muster/options.hpp>

// Who scores a split, and on which rows. Both are kept in the job's state, since only scores of the same rows can be
// compared.
namespace muster::controllers {

/// Reads a split's `sites`, which is a count or a list of names.
std::pair<std::optional<std::size_t>, std::vector<std::string>> read_scorers(Options& split);

/// `count` of the job's sites, or more if it takes more to have one for each dataset. They are drawn at random once,
/// and another takes the place of one that leaves or is not among the `able`.
std::vector<std::string> drawn_scorers(Round& round, const std::string& split, std::size_t count,
                                       std::vector<std::string> able);

/// Whether the split may have other rows than when it was last scored: a site has joined or left, one of `results`
/// comes from other rows, or the job is a clone. A site that has missed an answer is no change.
bool rows_may_differ(Round& round, const std::string& split, const std::vector<Result>& results);

}  // namespace muster::controllers
