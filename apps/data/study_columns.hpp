#pragma once

#include <muster/table_summary.hpp>

#include "core/job/job_spec.hpp"

namespace muster::cli {

/// What a job needs of a site's table, and which of an export's headings give it.
class StudyColumns {
 public:
  struct Column {
    std::string name;
    /// Empty for a number.
    std::vector<std::string> categories;
    /// Null if no heading has its name.
    const ColumnSummary* heading = nullptr;
    bool is_label = false;
  };

  StudyColumns(const JobSpec& job, const TableSummary& table);
  /// The column that this heading gives. Null if the job has no use for it.
  const Column* of(const ColumnSummary& heading) const;
  /// A sentence for each column and each code that the site has still to map.
  std::vector<std::string> unmapped() const;

  std::string dataset;
  std::vector<Column> columns;

 private:
  std::string advice_for(const Column& column) const;

  const TableSummary& table_;
};

}  // namespace muster::cli
