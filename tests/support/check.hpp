#pragma once

#include <string>

#include <doctest/doctest.h>

#include "support/samples.hpp"

/// Checks that `text` contains `part`, and shows both if not.
#define CHECK_HAS(text, part) \
  CHECK(doctest::String(std::string(text).c_str()) == doctest::Contains(std::string(part).c_str()))
/// Checks that the expression throws, with `part` in its message.
#define CHECK_FAILS(expression, part) CHECK_THROWS_WITH(expression, doctest::Contains(std::string(part).c_str()))

template <class T>
struct doctest::StringMaker<std::vector<T>> {
  static String convert(const std::vector<T>& items) {  // NOLINT(readability-identifier-naming)
    String text = "[";
    for (const T& item : items) text += toString(item) + " ";
    return text + "]";
  }
};
