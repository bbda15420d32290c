#include "formula/syntax.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include <fmt/format.h>

namespace muster::analysis {
namespace {

constexpr std::size_t max_formula_bytes = 10'000;
/// All that works on a formula recurses, on threads with small stacks.
constexpr int max_nesting = 40;
constexpr int max_height = 200;

/// R's signs, each with how tightly it binds. A longer one comes before its own beginning.
constexpr std::array<std::pair<std::string_view, int>, 15> signs{{{"~", 1},
                                                                  {"|", 2},
                                                                  {"&", 3},
                                                                  {"==", 5},
                                                                  {"!=", 5},
                                                                  {"<=", 5},
                                                                  {">=", 5},
                                                                  {"<", 5},
                                                                  {">", 5},
                                                                  {"+", 6},
                                                                  {"-", 6},
                                                                  {"*", 7},
                                                                  {"/", 7},
                                                                  {":", 8},
                                                                  {"^", 10}}};
constexpr int not_strength = 4;
constexpr int minus_strength = 9;

bool is_letter(unsigned char letter) {
  return std::isalnum(letter) != 0 || letter == '_' || letter == '.' || letter >= 0x80;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  Node whole() {
    if (text_.size() > max_formula_bytes)
      throw InputError(fmt::format("the formula is longer than the limit of {} letters", max_formula_bytes));
    Node root = expression(0);
    if (at_ < text_.size()) unexpected();
    return root;
  }

 private:
  std::string_view rest() {
    for (bool more = true; more;) {
      at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
      more = text_.substr(at_).starts_with("\u00a0");
      if (more) at_ += 2;
    }
    return text_.substr(at_);
  }
  bool take(char sign) { return rest().starts_with(sign) && ++at_ > 0; }

  [[noreturn]] void unexpected() {
    const std::string_view next = rest();
    if (next.empty())
      throw formula_error(
          text_, at_, "no end",
          "; a name, a number or a closing bracket is missing. Within {...}, a formula that has a comma needs quotes");
    const std::size_t word = std::ranges::find_if_not(next, is_letter) - next.begin();
    const char* advice = word > 0              ? "; join terms with +, and write a name that has spaces in backticks"
                         : next.front() == '=' ? "; write ~ after the outcome, == to compare, and no names of arguments"
                         : next.front() == ',' ? "; join terms with +"
                         : next.front() == '%' ? "; write a:b for b within a, and x == 1 | x == 2 for %in%"
                                               : "";
    throw formula_error(text_, at_, fmt::format("an unexpected \"{}\"", next.substr(0, std::max<std::size_t>(word, 1))),
                        advice);
  }

  Node joined(Node node, std::vector<Node> parts) const {
    for (const Node& part : parts) {
      node.height = std::max(node.height, part.height + 1);
      node.end = std::max(node.end, part.end);
    }
    if (node.height > max_height)
      throw formula_error(text_, node.end, fmt::format("more than {} parts in a row", max_height));
    node.parts = std::move(parts);
    return node;
  }

  /// Takes all that binds more tightly than `strength`.
  Node expression(int strength) {
    if (++nesting_ > max_nesting)
      throw formula_error(text_, at_, fmt::format("more than {} levels of brackets and signs", max_nesting));
    Node left = operand();
    for (;;) {
      const auto* sign =
          std::ranges::find_if(signs, [next = rest()](const auto& one) { return next.starts_with(one.first); });
      if (sign == signs.end() || sign->second <= strength) break;
      at_ += sign->first.size();
      const Node node{.kind = Node::Kind::sign, .word = std::string(sign->first), .begin = left.begin};
      std::vector<Node> parts;
      parts.push_back(std::move(left));
      parts.push_back(expression(sign->second - (sign->first == "^" ? 2 : 0)));
      left = joined(node, std::move(parts));
    }
    --nesting_;
    return left;
  }

  Node operand() {
    const std::string_view next = rest();
    Node node{.kind = Node::Kind::sign, .word = std::string(next.substr(0, 1)), .begin = at_};
    if (next.starts_with('~')) throw formula_error(text_, at_, "no outcome before its ~");
    if (take('-') || take('+')) return joined(node, {expression(minus_strength)});
    if (take('!')) return joined(node, {expression(not_strength)});
    if (take('(')) return bracketed(node);
    if (next.find_first_of("`'\"") == 0) return quoted();
    if (next.empty() || !is_letter(next.front())) unexpected();
    const auto [end, fault] = std::from_chars(next.begin(), next.end(), node.value);
    const bool is_number =
        next.find_first_of(".0123456789") == 0 && fault == std::errc() && (end == next.end() || !is_letter(*end));
    node.word = {next.begin(), is_number ? end : std::ranges::find_if_not(next, is_letter)};
    node.end = at_ += node.word.size();
    node.kind = is_number || node.word == "TRUE" || node.word == "FALSE" ? Node::Kind::number : Node::Kind::name;
    if (!is_number) node.value = node.word == "TRUE" ? 1 : 0;
    if (node.kind == Node::Kind::number || !take('(')) return node;
    node.kind = Node::Kind::call;
    return bracketed(node);
  }

  /// What follows an opening bracket.
  Node bracketed(Node node) {
    std::vector<Node> parts;
    do parts.push_back(expression(1));
    while (node.kind == Node::Kind::call && take(','));
    if (!take(')')) unexpected();
    node.end = at_;
    return joined(std::move(node), std::move(parts));
  }

  Node quoted() {
    const char mark = text_[at_];
    const std::size_t close = text_.find(mark, at_ + 1);
    if (close == std::string_view::npos || close == at_ + 1)
      throw formula_error(text_, at_, close == at_ + 1 ? "nothing between its quotes" : "a quote that is never closed");
    return {.kind = mark == '`' ? Node::Kind::name : Node::Kind::text,
            .word = std::string(text_.substr(at_ + 1, close - at_ - 1)),
            .in_backticks = mark == '`',
            .begin = std::exchange(at_, close + 1),
            .end = close + 1};
  }

  std::string_view text_;
  std::size_t at_ = 0;
  int nesting_ = 0;
};

}  // namespace

std::string Node::key() const {
  std::string text = fmt::format("{}{:?}(", static_cast<int>(kind), word);
  for (const Node& part : parts) text += part.key();
  return text + ")";
}

InputError formula_error(std::string_view formula, std::size_t at, const std::string& what, const std::string& advice) {
  const auto letters =
      std::ranges::count_if(formula.substr(0, at), [](unsigned char byte) { return (byte & 0xc0U) != 0x80; });
  return InputError{fmt::format("the formula has {} at position {}{}", what, letters + 1, advice)};
}

Node parse_formula(std::string_view formula) { return Parser(formula).whole(); }

}  // namespace muster::analysis
