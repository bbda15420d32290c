// A site's `columns` and `where`, and the forms of CSV. tests/study has the other sources, and the commands.

#include <random>

#include <fmt/ranges.h>

#include "unit/data_site.hpp"

namespace muster::test {
namespace {

/// The columns as text, or else the fault's detail.
std::string read_columns(const std::string& text, const std::string& options, const Names& columns) {
  try {
    Site site({{"t.csv", text}}, "format: csv, train: @t.csv, " + options, "");
    const Split& split =
        site.kit->context().dataset("d").open("train", {.use = DataSpec::Use::columns, .columns = columns});
    Names shown;
    for (const std::string& name : columns) {
      const auto [values, levels] = split.column(name);
      Names cells;
      for (const double value : values)
        cells.push_back(std::isnan(value) ? "-"
                        : levels.empty()  ? fmt::to_string(value)
                                          : levels.at(static_cast<std::size_t>(value)));
      shown.push_back(fmt::to_string(fmt::join(cells, " ")));
    }
    return fmt::to_string(fmt::join(shown, " | "));
  } catch (const DataError& error) {
    return error.detail();
  } catch (const InputError& error) {
    return error.what();
  }
}

std::string derived(const std::string& text, const std::string& sql, const std::string& options = "") {
  return read_columns(text, fmt::format("{}columns: {{x: {{sql: {:?}}}}}", options, sql), {"x"});
}

constexpr const char* ward =
    "Fall;Alter;Geschlecht;chol;Aufnahme;Tod\n"
    "007;63;m;0;28.02.2020;01.03.2020\n"
    "008;17;w;233,5;31.12.2019;\n"
    "009;;W;1.204;01.01.2021 18:00;02.01.2021\n";
constexpr const char* ward_entry = R"(thousands: ".", id: mrn, columns: {
  mrn: {from: Fall, private: true}, age: Alter, sex: {from: Geschlecht, values: {m: M, w: F}}, chol: {na: [0]},
  admitted: {from: Aufnahme, date: "%d.%m.%Y", private: true}, died: {from: Tod, date: "%d.%m.%Y"},
  days: {sql: died - admitted}, same: {sql: julianday(died) - julianday(admitted)}, late: {sql: "admitted > '2020-01-01'"}})";

}  // namespace

TEST_CASE("a site maps its headings, codes, marks and dates, and derives columns from private ones") {
  CHECK(read_columns(ward, ward_entry, {"age", "sex", "chol"}) == "63 17 - | M F F | - 233.5 1204");
  CHECK(read_columns(ward, ward_entry, {"days", "same", "late", "died"}) ==
        "2 - 0.25 | 2 - 0.25 | 1 0 1 | 18322 - 18629");
  CHECK(read_columns(ward, std::string(ward_entry) + ", where: age >= 18", {"sex"}) == "M");
  CHECK(read_columns(ward, std::string(ward_entry) + ", where: \"mrn LIKE '00%' AND sex = 'F'\"", {"age"}) == "17 -");
}

TEST_CASE("a job can read no private column and no heading that the site has not listed, in any role") {
  for (const char* name : {"admitted", "Admitted", "Aufnahme", "Alter", "#1"})
    CHECK_HAS(read_columns(ward, ward_entry, {name}), "offer no column");
  CHECK_HAS(read_columns(ward, "columns: {a: {from: Fall, private: true}, fall: }", {"fall"}), "keeps private");
  CHECK_HAS(read_columns(ward, ward_entry, {"mrn"}), "is the dataset's id");
  for (const char* role : {"label: admitted", "label: age, weight: admitted"})
    CHECK_HAS(Site({{"t.csv", ward}}, fmt::format("format: csv, train: @t.csv, {}, {}", ward_entry, role),
                   "{problem: regression, columns: [chol]}")
                  .fault("Aufnahme"),
              "offer no column \"admitted\"");
  Site site({{"t.csv", "a,b,c,label\n1.5,2,3,0\n"}},
            "format: csv, train: @t.csv, columns: {a: , b: {private: true}, label: }", "");
  const Split& split = site.kit->context().dataset("d").open("train", {});
  CHECK(split.columns() == Names{"a"});
  CHECK_THROWS_AS(split.column("b"), DataError);
}

TEST_CASE("a column keeps all the digits of a double, though a model's inputs do not") {
  Site site({{"t.csv", "x,label\n1000000000.125,0\n"}}, "format: csv, train: @t.csv", "");
  const Split& split = site.kit->context().dataset("d").open("train", {.columns = {"x"}});
  CHECK(values_of(split.read(Rows{0}).inputs) == Numbers{1e9});
  CHECK(split.column("x").values == Numbers{1'000'000'000.125});
}

TEST_CASE("an expression computes as its writer means it") {
  CHECK(derived("a,b\n7,2\n1,0\n", "a / b") == "3.5 -");
  CHECK(derived("a,b\n10,9\n", "a > b") == "1");
  CHECK(derived("Body Mass,b\n4,1\n", "sqrt(\"Body Mass\") + body_mass -- a remark") == "6");
  CHECK(derived("icd\n250\nV45\n0250\n", "icd IN ('250', 'V45')") == "1 1 0");
  CHECK(derived("zip\n01234\n", "length(zip)") == "5");
  CHECK(derived("crp;b\n<5;1\n12,5;1\n", "CASE WHEN crp = '<5' THEN 2.5 ELSE crp END", "decimal: ',', ") == "2.5 12.5");
  CHECK(derived("w;b\n70,5 kg;1\n", "replace(w, ' kg', '')", "decimal: ',', ") == "70.5");
  CHECK(derived("a,b\nyes,Yes\nno,yes\n", "a AND b") == "1 0");
  CHECK(derived("a,b,c\n2020-01-01,,2020-01-31\n", "coalesce(b, c) - a") == "30");
  CHECK(derived("a,b\n2020-01-01,2020-01-31\n", "b > a + 29") == "1");
  CHECK(derived("c;b\n1,25;1\n<0,5;1\n", "replace(c, '<', '') * 2", "decimal: ',', ") == "2.5 1");
  CHECK(derived("c;b\n1,25;1\n", "CAST(trim(c) AS REAL)", "decimal: ',', ") == "1.25");
  CHECK(derived("c\n<5\n7\n", "CASE WHEN c = '<5' THEN '2' ELSE trim(c) END > 3") == "0 1");
  CHECK(derived("icd\n410.1\n250\n", "substr(icd, 1, 3) BETWEEN 410 AND 414") == "1 0");
  CHECK(derived("sex\nm\nM\nF\n", "sex = 'M' AND sex IN ('m')") == "1 1 0");
  const std::string dates = "d\n2020-02-01\n2020-12-31 14:00\n2021-01-01T00:30:00+01:00\n";
  for (const char* sql : {"strftime('%Y', d) >= 2021", "NOT d <= '2020-12-31'", "d >= '2021-1-1'",
                          "d + 30 > '2021-01-31'", "'2021-01-01' - d < 0"})
    CHECK_MESSAGE(derived(dates, sql) == "0 0 1", sql);
  for (const char* sql : {"d >= '01.06.2020'", "d >= 2020-06-01", "d > 2020"})
    CHECK_HAS(derived(dates, sql), "write one as '2020-06-01'");
  CHECK_HAS(derived("c\nhaemolysed\n", "replace(c, '<', '') * 2"),
            "t.csv:2: a part of the \"sql\" of \"x\" is used as a number");
  CHECK(derived("x\n2\n", "x * 38.5") == "77");
}

TEST_CASE("a cell that SQLite would misread in silence is refused, with its line and the key that mends it") {
  CHECK_HAS(derived("num\n1\n?\n", "num > 0"), "t.csv:3: a column in the \"sql\" of \"x\" holds what is not a number");
  CHECK_HAS(derived("a,b\n?,1\n2,1\n", "a > b"), "t.csv:2: a column in the \"sql\" of \"x\" holds text among numbers");
  CHECK_HAS(derived("a;b\n1,5;2,5\n", "a > b"), "set decimal: \",\"");
  for (const char* sql : {"julianday(d)", "d > '1985-01-01'", "d - e", "d > e", "strftime('%Y', d)"})
    CHECK_HAS(derived("d,e\n11.10.1985,12.09.1985\n", sql), "give its format");
  CHECK_HAS(derived("a\n1\n", "a = \"M\""), "a table has no column for the \"sql\"");
  CHECK_HAS(derived("a\n1\n", "a - avg(a)"), "misuse of aggregate");
  CHECK_HAS(read_columns("a\nx\n", "where: a", {"a"}), "must be true or false");
  for (const char* date : {"30.02.2020", "1.2.20", "2020-02-01", "01.02.2020x"})
    CHECK_HAS(read_columns(fmt::format("d\n{}\n", date), "columns: {d: {date: '%d.%m.%Y'}}", {"d"}),
              "t.csv:2: the column \"d\" holds what is no date");
  CHECK_HAS(read_columns("d\n01.02.68\n", "columns: {d: {date: '%d.%m.%y'}}", {"d"}), "would lie in the future");
  // The rows that are left out need not be readable.
  CHECK(read_columns("n,a\nP1,4\nTotal,n.a.\n", "where: \"n <> 'Total'\"", {"a"}) == "4");
}

TEST_CASE("an expression reaches no file, cannot loop, and gives the same table each time") {
  const std::map<std::string, std::string> refusals{
      {"load_extension('x')", "not authorized"},
      {"readfile('t.csv')", "no such function"},
      {"1); ATTACH 'x' AS y; --", "one expression"},
      {"(WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT max(n) FROM c)", "no query"},
      {"a IN pragma_database_list()", "no usable expression"},
      {"length(zeroblob(1e9) || 'x')", "limit of 100000 bytes"},
      {"random()", "could differ"},
      {"julianday('now') - a", "could differ"},
      {"muster_cell(7)", "has failed"}};
  for (const auto& [sql, why] : refusals) CHECK_HAS(derived("a\n1\n", sql), why);
}

TEST_CASE("numbers are read with the marks that the site names, and others get the key") {
  const auto number = [](const std::string& cell, const std::string& options) {
    return read_columns("a|b\n" + cell + "|1\n", options, {"a"});
  };
  CHECK(number("-1.234.567,5", "decimal: ',', thousands: '.'") == "-1234567.5");
  CHECK(number("1,50,000.25", "thousands: ','") == "150000.25");
  CHECK(number("\u22121\u202f234,5", "decimal: ',', thousands: ' '") == "-1234.5");
  CHECK(number("1\u2019234.5", "thousands: \"'\"") == "1234.5");
  CHECK_HAS(number("1.5", "thousands: '.'"), "set decimal: \".\"");
  CHECK_HAS(number("0.123", "thousands: '.'"), "set decimal: \".\"");
  CHECK_HAS(number("1.234,5", ""), "set decimal: \",\" and thousands: \".\"");
  CHECK_HAS(read_columns("a;b\n150.000;1,5\n900;2\n", "", {"a"}), "t.csv:2: a column has numbers such as 150.000");
  CHECK(read_columns("a;b\n150.000;1,5\n", "decimal: .", {"a"}) == "150");
  CHECK(read_columns("a;b\n150.000;1.5\n", "", {"a"}) == "150");
}

TEST_CASE("a number of any length is the double that strtod gives") {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::string text = "x\n";
  Names expected;
  for (int row = 0; row < 20'000; ++row) {
    std::string cell = std::to_string(random()).substr(0, 1 + (random() % 18));
    if (row % 5 > 0) cell.insert(random() % (cell.size() + 1), ".");
    if (row % 2 > 0) cell.insert(0, "-");
    text += cell + "\n";
    expected.push_back(fmt::to_string(std::strtod(cell.c_str(), nullptr)));
  }
  CHECK((read_columns(text, "", {"x"}) == fmt::to_string(fmt::join(expected, " "))));
}

TEST_CASE("stray quotes join no rows") {
  CHECK(read_columns("a\tn\tb\n1\t\"big\t5\n2\tx\t6\n3\t7\"\t7\n4\t\"y\"\t8\n", "", {"a", "b"}) == "1 2 3 4 | 5 6 7 8");
  CHECK(read_columns("a\tn\n1\t\"big\n2\tx\n", "", {"a"}) == "1 2");
  CHECK(read_columns("a\tn\n1\t\"two\nlines\"\n2\tx\n", "", {"a"}) == "1 2");
  const std::string joined = "a,n,b\n1,\"big,5\n2,7\",6\n";
  CHECK_HAS(read_columns(joined, "", {"a"}), "t.csv:2: a quoted cell spans lines");
  CHECK(read_columns(joined, "quotes: false", {"a"}) == "1 2");
  CHECK(read_columns(joined, "quotes: true", {"a"}) == "1");
}

TEST_CASE("a long file gives every cell, and a fault's own line, wherever its pieces end") {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    std::string text = "n,note" + end;
    Names kept;
    int line = 2;
    for (int row = 0; row < 40'000; ++row, ++line) {
      if (random() % 50 == 0) text += (++line, end);
      text += fmt::format("{},{}", row,
                          random() % 20 == 0 ? (++line, fmt::format("\"\xfc{}\"\"x\"", end))
                                             : std::string(random() % 60, '\xe4')) +
              end;
      if (row % 3 == 0) kept.push_back(std::to_string(row));
    }
    const std::string options = "encoding: latin1, where: n % 3 = 0";
    CHECK((read_columns(text, options, {"n"}) == fmt::to_string(fmt::join(kept, " "))));
    CHECK_HAS(read_columns(text + "x,", options, {"n"}), fmt::format("t.csv:{}:", line));
  }
}

}  // namespace muster::test
