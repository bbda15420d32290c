#pragma once

#include <cstdio>
#include <string>
#include <vector>

namespace muster::cli {

using Row = std::vector<std::string>;

/// Prints aligned columns. Control characters in a cell are spelled out.
void print_table(std::vector<Row> rows, std::FILE* out = stdout);

/// `word` as a shell would read it back.
std::string shell_word(const std::string& word);

}  // namespace muster::cli
