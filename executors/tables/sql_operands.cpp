#include "sql_operands.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include <muster/error.hpp>

#include "cells/dates.hpp"

namespace muster::datasets {
namespace {

using Use = Operand::Use;

struct Token {
  enum class Kind { end, name, number, literal, sign };

  /// Whether it is one of these signs, keywords or functions, which spaces divide.
  bool is(std::string_view words) const {
    return kind == Kind::sign && fmt::format(" {} ", words).find(fmt::format(" {} ", value)) != std::string::npos;
  }

  Kind kind = Kind::end;
  /// As it is written, with the spaces before it.
  std::string_view source;
  /// Without its quotes. A keyword and a function's name are signs, in lower case.
  std::string value;
};

constexpr std::string_view keywords =
    "and or not in is null like glob regexp match between case when then else end cast as escape collate true false "
    "distinct "
    "from isnull notnull select exists with current_date current_time current_timestamp";
constexpr std::string_view comparisons = "= == != <> < > <= >= between is";

bool is_name_letter(unsigned char letter) {
  return std::isalnum(letter) != 0 || letter == '_' || letter == '#' || letter >= 0x80;
}

/// Takes what lies between quotes off `rest`. A quote that is doubled stands for itself.
std::string take_quoted(std::string_view& rest) {
  const char close = rest.front() == '[' ? ']' : rest.front();
  std::string value;
  for (bool more = true; more;) {
    const std::size_t end = rest.find(close, 1);
    if (end == std::string_view::npos) throw Error("it opens a quote and never closes it");
    value += rest.substr(1, end - 1);
    rest.remove_prefix(end + 1);
    more = close != ']' && rest.starts_with(close);
    if (more) value += close;
  }
  return value;
}

Token take_token(std::string_view& rest) {
  Token token{.kind = Token::Kind::sign};
  const auto take = [&](std::size_t count) {
    token.value = rest.substr(0, count);
    rest.remove_prefix(token.value.size());
  };
  if (rest.find_first_of("'\"`[") == 0) {
    token.kind = rest.front() == '\'' ? Token::Kind::literal : Token::Kind::name;
    token.value = take_quoted(rest);
  } else if (rest.find_first_of(".0123456789") == 0) {
    take(std::ranges::find_if(rest, [](char letter) { return !is_name_letter(letter) && letter != '.'; }) -
         rest.begin());
    token.kind = Token::Kind::number;
  } else if (is_name_letter(rest.front())) {
    take(std::ranges::find_if_not(rest, is_name_letter) - rest.begin());
    const Token word{Token::Kind::sign, {}, lower(token.value)};
    const bool is_sign = word.is(keywords) || trimmed(rest).starts_with('(');
    token = is_sign ? word : Token{Token::Kind::name, {}, token.value};
  } else {
    take(Token{Token::Kind::sign, {}, std::string(rest.substr(0, 2))}.is("== != <> <= >= ||") ? 2 : 1);
  }
  return token;
}

/// With four tokens of the kind `end` on each side, so that every token has neighbours.
std::vector<Token> tokens_of(std::string_view rest) {
  std::vector<Token> tokens(4);
  for (const char* from = rest.begin(); !rest.empty();) {
    if (rest.starts_with("--") || rest.starts_with("/*")) {
      const std::string_view close = rest.front() == '-' ? "\n" : "*/";
      rest.remove_prefix(std::min(rest.find(close, 2), rest.size() - close.size()) + close.size());
    } else if (std::isspace(static_cast<unsigned char>(rest.front())) != 0) {
      rest.remove_prefix(1);
    } else {
      Token token = take_token(rest);
      token.source = {std::exchange(from, rest.begin()), rest.begin()};
      // A type or a collation is no column.
      if (token.kind == Token::Kind::name && tokens.back().is("as collate"))
        token = {Token::Kind::sign, token.source, lower(token.value)};
      tokens.push_back(std::move(token));
    }
  }
  tokens.resize(tokens.size() + 4);
  return tokens;
}

bool is_date_literal(const Token& token) { return token.kind == Token::Kind::literal && parse_date(token.value); }

/// For what is compared with the expression that begins at `other`.
Use use_beside(const Token* other) {
  if (other->kind == Token::Kind::number || other->is("- true false julianday") || other[1].is("+ - * /"))
    return Use::number;
  if (is_date_literal(*other)) return other->value.find(':') == std::string::npos ? Use::day : Use::date;
  if (other->is("date datetime")) return other->is("date") ? Use::day : Use::date;
  if (other->is("null")) return Use::presence;
  return other->kind == Token::Kind::literal ? Use::text : Use::open;
}

/// The start of what the tokens from `at` to `last` are compared with. Null if that is not plain to see.
const Token* compared_with(const Token* at, const Token* last) {
  const Token* after = last[1].is("not") ? last + 2 : last + 1;
  if (at[-1].is("+ - * / % ||")) return nullptr;
  if (after->is("in") || (after->is("is") && after[1].is("not"))) return after + 2;
  if (after->is(comparisons) || at[-1].is("case")) return after + 1;
  if (!at[-1].is(comparisons) || after->is("+ - * / % ||")) return nullptr;
  if (at[-3].is("+ - * /")) return at - 4;
  return at[-2].kind == Token::Kind::literal || at[-2].kind == Token::Kind::number ? at - 2 : nullptr;
}

/// How the expression uses the tokens from `at` to `last`.
Use use_of(const Token* at, const Token* last, bool has_between) {
  const Token& before = at[-1];
  const Token* after = last[1].is("not") ? last + 2 : last + 1;
  if (before.is("||") || after->is("|| like glob") || (after->is("as") && after[1].is("text"))) return Use::text;
  if (before.is("+ - * / %") || after->is("+ - * / % as")) return Use::number;
  if (after->is("isnull notnull null")) return Use::presence;
  if (const Token* other = compared_with(at, last)) return use_beside(other);
  if (before.is("(") && after->is(", )")) {
    if (at[-2].is("substr substring length trim ltrim rtrim upper lower replace instr unicode")) return Use::text;
    if (at[-2].is("abs round floor ceil ceiling sqrt exp ln log log2 log10 pow power sign")) return Use::number;
    if (at[-2].is("julianday date datetime unixepoch")) return Use::date;
  }
  if (before.is(",") && at[-2].kind == Token::Kind::literal && at[-2].value.starts_with('%') && at[-4].is("strftime"))
    return Use::date;
  const bool is_condition = (before.is("or not") || (before.is("and") && !has_between) || after->is("or") ||
                             (after->is("and") && !has_between) || (before.is("when") && after->is("then")) ||
                             (before.is("(") && at[-2].is("iif"))) &&
                            !before.is(comparisons);
  return is_condition ? Use::number : Use::open;
}

/// The last token of the call, the brackets or the CASE that begins at `first`. Null if none does.
const Token* end_of_group(const Token* first) {
  const auto is_function = [](const Token& token) {
    return token.kind == Token::Kind::sign && is_name_letter(token.value.front()) && !token.is(keywords);
  };
  if (!first->is("case") && !is_function(*first) &&
      (!first->is("(") || is_function(first[-1]) || first[-1].is("in cast")))
    return nullptr;
  if (is_function(*first) && !first[1].is("(")) return nullptr;
  int depth = 0;
  for (const Token* token = is_function(*first) ? first + 1 : first; token->kind != Token::Kind::end; ++token) {
    depth += token->is("( case") ? 1 : token->is(") end") ? -1 : 0;
    if (depth == 0) return token;
  }
  return nullptr;
}

std::string rewritten_operand(const Token& token, bool has_between, std::vector<Operand>& operands) {
  const Token* other = compared_with(&token, &token);
  const Use use = use_of(&token, &token, has_between);
  operands.push_back({token.value, use,
                      other != nullptr && (other->kind == Token::Kind::number ? !other[1].is("+") : use == Use::text)});
  // As everywhere else in a table, a code's case makes no difference.
  return fmt::format(" muster_cell({}){}", operands.size() - 1, other != nullptr ? " COLLATE NOCASE" : "");
}

}  // namespace

ParsedSql find_operands(std::string_view expression) {
  const std::vector<Token> tokens = tokens_of(expression);
  const bool has_between = std::ranges::any_of(tokens, [](const Token& token) { return token.is("between"); });
  ParsedSql parsed;
  std::multiset<const Token*> closings;
  for (const Token& token : tokens) {
    if (token.is("random randomblob current_date current_time current_timestamp") ||
        (token.kind == Token::Kind::literal && (lower(token.value) == "now" || lower(token.value) == "localtime")))
      throw Error(fmt::format("with {}, the table could differ each time that it is read", token.value));
    if (token.is("select with exists")) throw Error("it can hold no query, which could run too long");
    if (token.is("^")) throw Error("SQLite has no ^; write pow(x, 2)");
    if (token.is("year month day"))
      throw Error(fmt::format("SQLite has no {}(); write strftime('%{}', COLUMN)", token.value,
                              token.is("year") ? 'Y' : token.value.front()));
    parsed.has_sums = parsed.has_sums || token.is("+ -");
    parsed.has_date_text = parsed.has_date_text || is_date_literal(token) || token.is("date datetime");
    if (token.kind == Token::Kind::end) continue;
    if (const Token* last = end_of_group(&token); last != nullptr && use_of(&token, last, has_between) == Use::number) {
      parsed.text += " muster_number(";
      closings.insert(last);
    }
    if (token.kind == Token::Kind::name)
      parsed.text += rewritten_operand(token, has_between, parsed.operands);
    else if (is_date_literal(token))
      parsed.text += fmt::format(
          use_of(&token, &token, has_between) == Use::number ? fmt::runtime(" julianday('{}')") : fmt::runtime(" '{}'"),
          date_text(*parse_date(token.value)));
    else
      parsed.text += token.source;
    parsed.text.append(closings.count(&token), ')');
  }
  return parsed;
}

}  // namespace muster::datasets
