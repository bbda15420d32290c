#include "cells/table_spec.hpp"

#include <span>

#include <fmt/format.h>

namespace muster::datasets {
namespace {

std::string text_option(Options& options, const char* name, const char* help) {
  return options.optional<std::string>(name, help).value_or("");
}

void read_layout(Options& options, TableSpec& spec) {
  const auto decimal =
      options.optional<std::string>("decimal", "the decimal mark, in quotes: \".\", the default, or \",\"");
  if (decimal && decimal != "." && decimal != ",")
    options.reject("decimal", "\"decimal\" must be \".\" or \",\", in quotes");
  spec.notation.decimal = decimal.value_or(".").front();
  const auto thousands =
      options.optional<std::string>("thousands", "the mark between thousands, in quotes, as in \".\"");
  if (thousands && (thousands->size() != 1 || thousands->find_first_of(".,' ") != 0))
    options.reject("thousands", "\"thousands\" must be \".\", \",\", \"'\" or \" \", in quotes");
  // Where a point marks thousands, only a comma is left for decimals.
  if (thousands == "." && !decimal) spec.notation.decimal = ',';
  if (thousands == std::string{spec.notation.decimal})
    options.reject("thousands", "\"thousands\" and \"decimal\" cannot be the same mark");
  spec.notation.thousands = thousands.value_or("");
  spec.knows_marks = decimal || thousands;
  spec.header = options.get("header", true, "with false, the headings are #0, #1 and so on");
  spec.skip_rows = options.get("skip_rows", 0, "the lines above the header", at_least(0));
}

void read_text_form(Options& options, TableSpec& spec) {
  const auto delimiter = options.optional<std::string>("delimiter", "one character, or tab; by default, the header's");
  if (delimiter) spec.delimiter = *delimiter == "tab" || *delimiter == "\\t" ? '\t' : (*delimiter)[0];
  if (delimiter && spec.delimiter != '\t' && (delimiter->size() != 1 || delimiter->find_first_of("\"\r\n") == 0))
    options.reject("delimiter", "\"delimiter\" must be one character, such as \";\", or tab");
  spec.encoding =
      text_option(options, "encoding", "the file's character set, such as windows-1252 or utf-16; by default UTF-8");
  // iconv's suffixes, such as //IGNORE, would drop letters in silence.
  if (spec.encoding.find('/') != std::string::npos)
    options.reject("encoding", "\"encoding\" must be a plain name, such as windows-1252");
  spec.quotes = options.optional<bool>("quotes", "with false, a quote mark is a letter like any other");
}

void read_database(Options& options, TableSpec& spec) {
  spec.url = options.required<std::string>(
      "url", "the database, as in postgresql://reader@db.example.org/registry, with no password");
  if (std::ranges::count(options.keys(), "password") > 0 && !options.is_mapping("password"))
    options.reject("password", "site.yml is no place for a password; write {env: NAME} or {file: PATH}");
  Options* password = options.optional_section("password", "where the password is");
  if (password == nullptr) return;
  spec.password_variable = text_option(*password, "env", "the environment variable that holds the password");
  spec.password_file =
      password->optional<std::filesystem::path>("file", "the file that holds the password, in place of env")
          .value_or("");
  if (!spec.password_variable.empty() && !spec.password_file.empty())
    options.reject("password", "\"password\" takes \"env\" or \"file\", and not both");
}

MappedColumn read_column(Options& entry, const std::string& name) {
  MappedColumn column{
      .name = name,
      .from = text_option(entry, "from", "its heading in the file, if not its own name"),
      .sql = text_option(entry, "sql", "or else an SQLite expression"),
      .na = Marks(entry.optional<Names>("na", "more marks of a missing cell, in this column alone").value_or(Names())),
      .date = text_option(entry, "date", "the format of its dates, as in \"%d.%m.%Y\""),
      .is_private = entry.optional<bool>("private", "no job can read it").value_or(false)};
  if (!column.from.empty() && !column.sql.empty())
    entry.reject("sql", fmt::format("the column \"{}\" takes \"from\" or \"sql\", and not both", name));
  if (column.from.empty()) column.from = name;
  if (!column.date.empty() && column.date.find("%Y") == std::string::npos &&
      column.date.find("%y") == std::string::npos && column.date.find("%F") == std::string::npos)
    entry.reject(
        "date",
        "\"date\" must be a format with %d for the day, %m for the month and %Y for the year, as in \"%d.%m.%Y\"");
  Options* values = entry.optional_section("values", "what the file's codes become, as in {m: M, w: F}");
  column.codes = values != nullptr ? values->keys() : Names();
  for (const std::string& code : column.codes)
    column.meanings.push_back(values->required<std::string>(code, "the study's code"));
  return column;
}

}  // namespace

TableSpec TableSpec::read(Options& options, TableFormat format) {
  TableSpec spec{.format = format};
  spec.notation.na = Marks(options.get<Names>("na", {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"},
                                              "what stands for a missing cell, beside an empty one"));
  if (format == TableFormat::csv) read_text_form(options, spec);
  if (format == TableFormat::csv || format == TableFormat::xlsx) read_layout(options, spec);
  if (format == TableFormat::xlsx)
    spec.sheet = text_option(options, "sheet", "the sheet's name, if several sheets have rows");
  if (format == TableFormat::postgresql) read_database(options, spec);
  return spec;
}

void TableSpec::read_mapping(Options& options) {
  where = text_option(options, "where", "an SQLite expression; only the rows for which it holds are read");
  const bool given = std::ranges::count(options.keys(), "columns") > 0;
  Options* entries = options.optional_section("columns",
                                              "the study's names, each with a heading or with {from, sql, na, values, "
                                              "date, private}; a job can read no other column");
  for (const std::string& name : entries != nullptr ? entries->keys() : Names()) {
    if (entries->is_mapping(name)) {
      columns.push_back(read_column(entries->section(name, "how the column is made"), name));
      continue;
    }
    // Read as a list, an entry with no value is allowed, and stands for the heading of its own name.
    const Names from = entries->optional<Names>(name, "its heading in the file").value_or(Names());
    if (from.size() > 1) entries->reject(name, fmt::format("the column \"{}\" can have only one heading", name));
    columns.push_back({.name = name, .from = from.empty() ? name : from.front()});
  }
  for (const MappedColumn& open : columns)
    for (const MappedColumn& hidden :
         open.is_private || !open.sql.empty() || !open.codes.empty() ? std::span<MappedColumn>() : std::span(columns))
      if (hidden.is_private && hidden.sql.empty() && same_heading(hidden.from, open.from))
        entries->reject(
            open.name,
            fmt::format("the column \"{}\" would give jobs the heading that \"{}\" keeps private; remove one",
                        open.name, hidden.name));
  if (given && columns.empty()) options.reject("columns", "\"columns\" lists no column, so a job could read nothing");
}

}  // namespace muster::datasets
