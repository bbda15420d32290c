#pragma once

#include <string>
#include <vector>

#include <muster/error.hpp>

namespace muster::analysis {

using Names = std::vector<std::string>;

/// A part of a formula, as R would parse it.
struct Node {
  enum class Kind { number, name, text, call, sign };

  /// Whether it is the call of this function, or has this sign between or before its parts. Brackets are the sign "(".
  bool is(std::string_view what) const { return (kind == Kind::call || kind == Kind::sign) && word == what; }
  /// The same for all ways to space it.
  std::string key() const;

  Kind kind = Kind::number;
  /// Without its quotes.
  std::string word;
  double value = 0;
  bool in_backticks = false;
  std::vector<Node> parts;
  /// Its bytes in the formula.
  std::size_t begin = 0;
  std::size_t end = 0;
  int height = 1;
};

/// As in `the formula has an unknown function "lgo" at position 5; did you mean "log"?`. `at` counts bytes from 0, and
/// the message counts letters from 1.
InputError formula_error(std::string_view formula, std::size_t at, const std::string& what,
                         const std::string& advice = {});

/// Throws formula_error.
Node parse_formula(std::string_view formula);

}  // namespace muster::analysis
