#pragma once

// The report of a result folder. It goes by the files that are there, and knows no component.

#include "report/document.hpp"

namespace muster::cli {

/// Throws InputError if the folder is no result folder, or a damaged one.
Document report_of(const std::filesystem::path& folder);

/// Writes a page that needs no other file.
void write_report(const Document& report, const std::filesystem::path& file);

// Its sections, in order. Each adds nothing if the result has nothing for it.
void add_flow(Document& document, const ResultFolder& result);
void add_analyses(Document& document, const ResultFolder& result);
void add_scores(Document& document, const ResultFolder& result);
void add_baselines(Document& document, const ResultFolder& result);
void add_training(Document& document, const ResultFolder& result);
void add_methods(Document& document, const ResultFolder& result);

/// A metric's name as a paper has it, such as "AUC".
std::string title_of(const std::string& metric);
/// The first few of these metrics by how much they say.
std::vector<std::string> leading_metrics(std::vector<std::string> metrics, std::size_t most);

}  // namespace muster::cli
