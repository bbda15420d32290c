// Tables and IDX files as people save them. tests/interop has the formats that other tools write.

#include <cmath>
#include <numeric>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "unit/data_site.hpp"

namespace muster::test {
namespace {

constexpr const char* patients = "{classes: [no, yes], columns: [age, sex, dose], categorical: {sex: [F, M, NA]}}";
constexpr const char* clean = "age,sex,dose,outcome\n30,F,1.5,no\n50,M,,yes\n,NA,-2,no\n70,,4,yes\n";

Site table(const std::string& text, const std::string& more = "", const std::string& data = patients) {
  return {{{"t.csv", text}}, "format: csv, label: outcome, train: @t.csv, " + more, data};
}

}  // namespace

TEST_CASE("a table is standardised and one-hot, with the pooled mean for a missing number") {
  const Batch batch = table(clean).all();
  CHECK(batch.inputs.shape() == Shape{4, 5});
  CHECK(values_of(batch.inputs) == Numbers{-2, 1, 0, 0, 0.25, 0, 0, 1, 0, 0, 0, 0, 0, 1, -1.5, 2, 0, 0, 0, 1.5});
  CHECK(values_of(batch.labels) == Numbers{0, 1, 0, 1});
  CHECK(values_of(table(clean, "", "{classes: [no, yes], columns: [age], standardize: false}").all().inputs) ==
        Numbers{30, 50, 50, 70});
}

TEST_CASE("a table as people save it gives the same samples as a clean one") {
  const Batch expected = table(clean).all();
  const std::vector<std::pair<std::string, std::string>> forms{
      {"\ufeffage,sex,dose,outcome\r\n30,F,1.5,no\r\n50,M,,yes\r\n,NA,-2,no\r\n70,,4,yes", ""},
      {"Age,SEX,dose,Outcome\r30,F,1.5,no\r50,M,,yes\r,NA,-2,no\r70,,4,yes\r", ""},
      {"age;sex;dose;outcome\n30;F;1.5;no\n50;M;NA;yes\n#N/A;NA;-2;no\n70;N/A;4;yes\n", ""},
      {"age\tsex\tdose\toutcome\n30\tF\t1.5\tno\n50\tM\t\tyes\n\tNA\t-2\tno\n70\t\t4\tyes\n", ""},
      {"\"age\",\"sex\",\"dose\",\"outcome\"\n\"30\",\"F\",\"1.5\",\"no\"\n\"50\",M,\"\",yes\n,NA,-2e0,no\n+70.0,,4,"
       "yes\n",
       ""},
      {"\n\nage, sex, dose, outcome,,\n30, F, 1.5, no,,\n\n,,,,,\n  \n50,M,,yes,,\n,NA,-2,no,,\n70\u00a0,,4,yes,,\n\n",
       ""},
      {"outcome,note,dose,sex,age\nno,\"a,\nb\",1.5,F,30\nyes,5\" wide,,M,50\nno,,-2,NA,\nyes,,4,,70\n", ""},
      {"Ward 7\n\nage;sex;dose;outcome\n30;F;1,5;no\n50;M;?;yes\n;NA;-2;no\n70;;4,0;yes\n",
       "skip_rows: 2, decimal: ',', na: '?'"}};
  for (const auto& [text, options] : forms) {
    CAPTURE(text);
    const Batch batch = table(text, options).all();
    CHECK(values_of(batch.inputs) == values_of(expected.inputs));
    CHECK(values_of(batch.labels) == values_of(expected.labels));
  }
  CHECK(values_of(table("age,outcome\n1,1.0\n2,0\n3,TRUE\n", "", "{classes: [0, 1], columns: [age]}").all().labels) ==
        Numbers{1, 0, 1});
}

TEST_CASE("a fault in a table names file, line and cause, and only the cause may leave the site") {
  const std::string head = "age,sex,dose,outcome\n30,F,1,no\n\n";
  CHECK_HAS(table(head + "secret,F,1,no\n").fault(), "t.csv:4: the column \"age\" holds what is not a number");
  CHECK_HAS(table(head + "1e99,F,1,no\n").fault("1e99"), "t.csv:4: the column \"age\" holds a number too large");
  CHECK_HAS(table(head + "1,secret,1,no\n").fault(),
            "t.csv:4: the column \"sex\" holds a category that the job does not list");
  CHECK_HAS(table(head + "1,F,1,secret\n").fault(), "t.csv:4: a label is not among the job's data.classes");
  CHECK_HAS(table(head + "1,F,1,\n").fault(), "t.csv:4: a row has no value in the column \"outcome\"");
  CHECK_HAS(table(head + " \n1,F,1,5,secret\n").fault(), "t.csv:5: a row has 5 cells, but the header has 4");
  CHECK_HAS(table(head + "1,F,1,\"no\n2,F,1,no\n").fault(), "t.csv:4: a cell opens a quote and never closes it");
  CHECK_HAS(table(head + "1,F\xe9,1,no\n").fault(), "t.csv:4: a table is not UTF-8");
  CHECK_HAS(table("age,note,sex,dose,outcome\n1,\"a\nb\",F,1,no\n \nx,,F,1,no\n").fault(), "t.csv:5:");
  CHECK_HAS(table("age;sex;dose;outcome\n30;F;1,5;no\n").fault("1,5"), "set decimal: \",\"");
  CHECK_HAS(table("age;sex;dose;outcome\n30;F;1.500;no\n", "decimal: ','").fault("1.500"), "or thousands: \".\"");
  CHECK_HAS(table("secret study\n\n" + head).fault(),
            "t.csv:1: a table has a title above its header; set \"skip_rows: 2\"");
  CHECK_HAS(table("aeg,sex,dose,outcome\n1,F,1,no\n").fault(),
            "t.csv:1: a table has no column \"age\" (did you mean \"aeg\"?)");
  CHECK_HAS(table("age,age,sex,dose,outcome\n1,2,F,1,no\n").fault(), "two columns \"age\"");
  CHECK_HAS(table(std::string("\xff\xfe"
                              "a\0g\0e\0",
                              8))
                .fault(),
            "save it as \"CSV UTF-8\"");
  CHECK_HAS(table("").fault(), "no header");
  CHECK_HAS(table(clean, "", "{classes: [no, yes], columns: [age, outcome]}").fault(), "among the inputs");
  CHECK_HAS(Site({}, "format: csv, train: @secret.csv", patients).fault(), "secret.csv: No such file");
}

TEST_CASE("a wrapped heading is one name, and an image can be listed only once") {
  const std::string wrapped = "\"age\r\n(years)\",outcome\r\n";
  const std::string data = "{classes: [no, yes], columns: ['age (years)'], categorical: {'age (years)': [1, 2]}}";
  CHECK(values_of(table(wrapped + "2,no\n", "", data).all().inputs) == Numbers{0, 1});
  CHECK_HAS(table(wrapped + "3,no\n", "", data).fault(), "t.csv:3:");
  CHECK_HAS(Site({{"a.png", ""}, {"t.csv", "file,label\na.png,0\n./a.png,1\n"}},
                 "format: images, train: {images: @, labels: @t.csv}", "")
                .fault(),
            "t.csv:3: the table of labels names an image twice");
}

TEST_CASE("in a LIBSVM file an absent entry is missing, and a fault names its line") {
  const auto libsvm = [](const std::string& text) {
    return Site({{"t", text}}, "format: libsvm, train: @t", "{classes: [-1, 1]}");
  };
  Site site = libsvm("\ufeff# notes\r\n+1:2 2:0.5\t0:0  # more\r\n\r\n-1:3 1:1e1 2:nan\r\n");
  const std::string train = "train";
  const std::string name = "d";
  const Split& split = open_split(site.kit->context(), name, train, site.kit->context().job().data);
  CHECK(split.columns() == Names{"#0", "#1", "#2"});
  const Batch batch = split.read(Rows{0, 1});
  CHECK(fmt::to_string(fmt::join(values_of(batch.inputs), " ")) == "0 nan 0.5 nan 10 nan");
  CHECK(values_of(batch.labels) == Numbers{1, 0});
  CHECK(batch.weights == std::vector<float>{2, 3});
  CHECK_HAS(libsvm("1 1:1\n\n1 1:secret\n").fault(), "/t:3: an entry of a LIBSVM file is not INDEX:NUMBER");
  CHECK_HAS(libsvm("1 1:1 1:2\n").fault(), "an index twice");
  CHECK_HAS(libsvm("1 qid:1 1:2\n").fault(), "ranking is not supported");
  CHECK_HAS(libsvm("1 4000000000:2\n").fault(), "above the limit");
  CHECK_HAS(libsvm("1 1:1\n1:1 2:1\n").fault(), "/t:1: every row of a LIBSVM file must begin with LABEL:WEIGHT");
}

TEST_CASE("a holdout keeps each group together, whatever the order of the rows") {
  const auto held_out = [](bool reversed) {
    std::string text = "patient,age,outcome\n";
    for (int i = 0; i < 300; ++i) text += fmt::format("p{},1,no\n", (reversed ? 299 - i : i) % 100);
    Site site = table(text, "id: patient, holdout: {val: 0.2, test: 0.1, group: patient}",
                      "{classes: [no, yes], columns: [age]}");
    std::map<std::string, std::set<std::string>> groups;
    std::set<std::string> all;
    for (const auto& [split, share] : std::map<std::string, double>{{"train", 0.7}, {"val", 0.2}, {"test", 0.1}}) {
      const Samples samples = site.samples(split);
      // Three deviations of a count among 100 draws.
      CHECK(std::abs((static_cast<double>(samples.size()) / 300) - share) < 0.3 * std::sqrt(share * (1 - share)));
      for (std::int64_t row = 0; std::cmp_less(row, samples.size()); ++row)
        all.insert(*groups[split].insert(samples.split().id(row)).first);
      CHECK(groups[split].size() == samples.size() / 3);
    }
    CHECK(all.size() == 100);
    return groups;
  };
  CHECK((held_out(false) == held_out(true)));
}

TEST_CASE("the IDX reader scales pixels, and names the file and the fault") {
  const auto idx = [](const std::string& images, const std::string& labels) {
    return Site({{"x", images}, {"y", labels}}, "format: idx, train: {images: @x, labels: @y}", "");
  };
  const std::string images = idx_bytes({2, 1, 2}, {0, 0, 0, '\xff'});
  const std::string labels = idx_bytes({2}, {4, 9});
  const Batch batch = idx(images, labels).all();
  CHECK(batch.inputs.shape() == Shape{2, 1, 1, 2});
  CHECK(values_of(batch.inputs) == Numbers{0, 0, 0, 1});
  CHECK(values_of(batch.labels) == Numbers{4, 9});

  CHECK_HAS(idx("label,pixel\n", labels).fault(), "/x: a file is not an IDX file");
  CHECK_HAS(idx(images.substr(0, images.size() - 1), labels).fault(), "/x: a file is cut short");
  CHECK_HAS(idx(images + "!", labels).fault(), "more values than its shape");
  CHECK_HAS(idx(idx_bytes({2'000'000'000, 1000, 1000}, "abc"), labels).fault(), "/x: a file is cut short");
  CHECK_HAS(idx(images, idx_bytes({3}, "abc")).fault(), "not as many labels as samples");
  CHECK_HAS(idx(labels, images).fault(), "are they swapped");
}

TEST_CASE("flips and crops move a mask with its image, and what comes from beyond the edge is ignored") {
  std::string pixels;
  for (int i = 0; i < 40 * 16; ++i) pixels += static_cast<char>((i % 16) + 1);
  const std::string array = idx_bytes({40, 4, 4}, pixels);
  Site site({{"x", array}}, "format: idx, train: {images: @x, labels: @x}", "");
  Rows rows(40);
  std::iota(rows.begin(), rows.end(), 0);
  std::set<Numbers> seen;
  const auto visit = [&](const Batch& batch, const Rows&) {
    const Numbers inputs = values_of(batch.inputs);
    const Numbers labels = values_of(batch.labels);
    for (std::size_t i = 0; i < labels.size(); ++i)
      CHECK(inputs[i] * 255 == doctest::Approx(labels[i] == ignored_label ? 0 : labels[i]));
    for (auto first = labels.begin(); first != labels.end(); first += 16) seen.emplace(first, first + 16);
    return true;
  };
  const auto distinct = [&](const Augmentation& augmentation) {
    seen.clear();
    site.samples("train").stream([turns = 0, &rows]() mutable { return ++turns <= 5 ? rows : Rows(); }, visit,
                                 augmentation);
    return seen.size();
  };
  CHECK(distinct({}) == 1);
  CHECK(distinct({.flip = true}) == 2);
  CHECK(seen.contains({4, 3, 2, 1, 8, 7, 6, 5, 12, 11, 10, 9, 16, 15, 14, 13}));
  CHECK(distinct({.flip = true, .flip_vertical = true}) == 4);
  CHECK(distinct({.crop = 1}) == 9);
}

}  // namespace muster::test
