#include "workbook.hpp"

#include <set>

namespace muster::datasets {
namespace {

/// These parts are held in memory.
constexpr std::size_t strings_limit_mib = 128;
constexpr std::size_t index_limit_mib = 32;

/// Whether a format such as dd.mm.yyyy has a day or a year, outside its quotes, brackets and escapes.
bool shows_date(std::string_view format) {
  for (std::size_t at = 0; at < format.size(); ++at) {
    const char letter = format[at];
    if (std::string_view("dDyY").find(letter) != std::string_view::npos) return true;
    if (letter == '"' || letter == '[') at = std::min(format.find(letter == '[' ? ']' : '"', at + 1), format.size());
    if (letter == '\\' || letter == '_' || letter == '*') ++at;
  }
  return false;
}

std::vector<bool> read_date_styles(const ZipFile& archive, const std::string& part) {
  // The formats that Excel has built in: the Western ones, and those of China, Japan and Korea.
  std::set<std::string, std::less<>> dates{"14", "15", "16", "17", "22", "27", "28", "29",
                                           "30", "31", "36", "50", "51", "54", "57", "58"};
  std::vector<bool> styles;
  bool of_cells = false;
  XmlPart(archive, part, index_limit_mib,
          {.begin =
               [&](const XmlPart::Element& element) {
                 if (element.name == "numFmt" && styles.empty() && shows_date(element.attribute("formatCode")))
                   dates.emplace(element.attribute("numFmtId"));
                 of_cells = of_cells || element.name == "cellXfs";
                 if (of_cells && element.name == "xf") styles.push_back(dates.contains(element.attribute("numFmtId")));
               },
           .end = [&](std::string_view name, const std::string&) { of_cells = of_cells && name != "cellXfs"; }})
      .finish();
  return styles;
}

Texts read_strings(const ZipFile& archive, const std::string& part) {
  Texts strings;
  RichText rich;
  XmlPart(archive, part, strings_limit_mib,
          {.begin = [&](const XmlPart::Element& element) { rich.begin(element.name); },
           .end =
               [&](std::string_view name, const std::string& text) {
                 rich.end(name, text);
                 if (name == "si") strings.push_back(rich.take());
               }})
      .finish();
  return strings;
}

}  // namespace

void RichText::end(std::string_view element, const std::string& text) {
  if (element == "t" && !phonetic_) text_ += text;
  phonetic_ = phonetic_ && element != "rPh";
  if (text_.size() > 1'000'000) throw Error("it has a cell that is longer than any spreadsheet's");
}

std::string RichText::take() {
  // Excel writes the first half of a Windows line's end so.
  for (std::size_t at = 0; (at = text_.find("_x000D_", at)) != std::string::npos;) text_.erase(at, 7);
  return std::string(trimmed(std::exchange(text_, {})));
}

Workbook::Workbook(const std::filesystem::path& file) : archive(file) {
  if (!archive.has("xl/workbook.xml")) throw Error("it holds no Excel workbook; save it as .xlsx");
  std::map<std::string, std::string, std::less<>> sheet_parts;
  std::string strings_part;
  std::string styles_part;
  XmlPart(archive, "xl/_rels/workbook.xml.rels", index_limit_mib,
          {.begin =
               [&](const XmlPart::Element& element) {
                 const std::string_view type = element.attribute("Type");
                 const std::string part =
                     (std::filesystem::path("/xl") / element.attribute("Target")).lexically_normal().relative_path();
                 if (type.ends_with("/worksheet")) sheet_parts.emplace(element.attribute("Id"), part);
                 if (type.ends_with("/sharedStrings")) strings_part = part;
                 if (type.ends_with("/styles")) styles_part = part;
               }})
      .finish();
  XmlPart(archive, "xl/workbook.xml", index_limit_mib,
          {.begin =
               [&](const XmlPart::Element& element) {
                 is_uncalculated = is_uncalculated || parse_number(element.attribute("fullCalcOnLoad")) == 1.0;
                 if (parse_number(element.attribute("date1904")) == 1.0) first_day = -24'107;
                 const auto part = element.name == "sheet" ? sheet_parts.extract(std::string(element.attribute("id")))
                                                           : decltype(sheet_parts)::node_type();
                 if (part)
                   sheets.push_back({std::string(element.attribute("name")), part.mapped(),
                                     element.attribute("state").ends_with("idden")});
               }})
      .finish();
  if (archive.has(strings_part)) strings = read_strings(archive, strings_part);
  if (archive.has(styles_part)) date_styles = read_date_styles(archive, styles_part);
}

}  // namespace muster::datasets
