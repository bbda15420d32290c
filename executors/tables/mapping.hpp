#pragma once

#include "expression.hpp"
#include "source.hpp"

namespace muster::datasets {

/// Makes the study's columns from a source's, by the dataset's `columns` and `where`. It reads only the headings that
/// the columns asked for need. A step is one column of the result, or one on the way to it.
class Mapping {
 public:
  Mapping(const TableSpec& spec, const Source& source, Problems& problems);

  /// These two return the column's step, or nothing if it has a problem. `purpose` is what a message calls the column.
  std::optional<std::size_t> of_heading(const std::string& name, const std::string& purpose);
  std::optional<std::size_t> of_entry(std::size_t entry);
  std::size_t of_place(std::size_t heading);

  /// The places among the headings that the source must give.
  const std::vector<std::size_t>& wanted() const { return wanted_; }
  /// Turns a block of the source into one with a column for each step, of which those in `steps` are filled. Only the
  /// rows that `where` lets pass stay.
  void apply(Block& block, const std::vector<std::size_t>& steps, Table::Counts& counts);

 private:
  struct Step {
    /// Null for a heading, and for `where`.
    const MappedColumn* entry = nullptr;
    std::vector<std::size_t> inputs;
    std::unique_ptr<Expression> expression;
    Vocabulary codes{{}};
  };

  /// The expression sees the headings, and the first `visible` entries.
  std::optional<std::size_t> of_expression(const std::string& text, const std::string& subject, std::size_t visible);
  void work_out(std::size_t step, Block& block);
  void convert(const Step& step, std::vector<Cell>& cells, const Block& block);
  void filter(Block& block, Table::Counts& counts);

  const TableSpec& spec_;
  const Source& source_;
  Problems& problems_;
  std::vector<Step> steps_;
  std::vector<std::size_t> wanted_;
  /// Steps, by the place of their heading or entry.
  std::map<std::size_t, std::size_t> headings_;
  std::map<std::size_t, std::optional<std::size_t>> entries_;
  std::optional<std::size_t> where_;
};

}  // namespace muster::datasets
