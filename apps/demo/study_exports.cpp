#include "demo/study_exports.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include "core/base/file.hpp"

namespace muster::cli {
namespace {

using Pair = std::array<const char*, 2>;

/// How one hospital writes its patients down.
struct Hospital {
  const char* name;
  int patients;
  double mean_age;
  /// All that comes before the first row. The columns are the same everywhere, and in the order of export_row.
  const char* header;
  char delimiter;
  const char* date;
  Pair sexes;
  Pair answers;
  const char* missing;
  /// Its creatinine is in µmol/L, and not in mg/dL.
  bool micromoles;
  const char* entry;
};

constexpr std::array<Hospital, 4> hospitals{{
    {"boston",
     620,
     69,
     "mrn,age,sex,diabetes,creatinine,ejection,new_drug,readmitted,admitted,died_on,last_seen\n",
     ',',
     "%m/%d/%Y",
     {"F", "M"},
     {"no", "yes"},
     "",
     false,
     R"(    columns:
      mrn: {private: true}
      age:
      sex:
      diabetes:
      creatinine:
      ejection:
      treatment: {from: new_drug, values: {no: usual, yes: new}}
      readmitted:
      admitted: {date: "%m/%d/%Y", private: true}
      died_on: {date: "%m/%d/%Y", private: true}
      last_seen: {date: "%m/%d/%Y", private: true}
)"},
    {"leeds",
     480,
     73,
     "Heart failure audit\n\nNHS Number,Age,Gender,Diabetic,Creatinine,LVEF %,New Drug,Readmitted,Admission Date,Date "
     "of Death,Last Contact\n",
     ',',
     "%d-%b-%Y",
     {"Female", "Male"},
     {"N", "Y"},
     "N/K",
     true,
     R"(    skip_rows: 2
    na: [N/K]
    columns:
      mrn: {from: NHS Number, private: true}
      age:
      sex: {from: Gender, values: {Female: F, Male: M}}
      diabetes: {from: Diabetic, values: {N: no, Y: yes}}
      creatinine: {sql: Creatinine / 88.4}
      ejection: LVEF %
      treatment: {from: New Drug, values: {N: usual, Y: new}}
      readmitted: {values: {N: no, Y: yes}}
      admitted: {from: Admission Date, date: "%d-%b-%Y", private: true}
      died_on: {from: Date of Death, date: "%d-%b-%Y", private: true}
      last_seen: {from: Last Contact, date: "%d-%b-%Y", private: true}
)"},
    {"lyon",
     350,
     71,
     "IPP\tÂge\tSexe\tDiabète\tCréatinine\tFEVG\tTraitement\tRéadmis\tEntrée\tDécès\tDernières nouvelles\n",
     '\t',
     "%d/%m/%Y",
     {"2", "1"},
     {"non", "oui"},
     "-999",
     true,
     R"(    na: [-999]
    columns:
      mrn: {from: IPP, private: true}
      age: Âge
      sex: {from: Sexe, values: {1: M, 2: F}}
      diabetes: {from: Diabète, values: {non: no, oui: yes}}
      creatinine: {sql: Créatinine / 88.4}
      ejection: FEVG
      treatment: {from: Traitement, values: {non: usual, oui: new}}
      readmitted: {from: Réadmis, values: {non: no, oui: yes}}
      admitted: {from: Entrée, date: "%d/%m/%Y", private: true}
      died_on: {from: Décès, date: "%d/%m/%Y", private: true}
      last_seen: {from: Dernières nouvelles, date: "%d/%m/%Y", private: true}
)"},
    {"munich",
     550,
     70,
     "Fallnummer;Alter;Geschlecht;Diabetes;Kreatinin;EF;Neues Mittel;Wiederaufnahme;Aufnahme;Sterbedatum;Letzter "
     "Kontakt\n",
     ';',
     "%d.%m.%Y",
     {"weiblich", "m\xe4nnlich"},
     {"nein", "ja"},
     "k.A.",
     false,
     R"(    encoding: windows-1252
    decimal: ","
    na: [k.A.]
    columns:
      mrn: {from: Fallnummer, private: true}
      age: Alter
      sex: {from: Geschlecht, values: {weiblich: F, männlich: M}}
      diabetes: {values: {nein: no, ja: yes}}
      creatinine: Kreatinin
      ejection: EF
      treatment: {from: Neues Mittel, values: {nein: usual, ja: new}}
      readmitted: {from: Wiederaufnahme, values: {nein: no, ja: yes}}
      admitted: {from: Aufnahme, date: "%d.%m.%Y", private: true}
      died_on: {from: Sterbedatum, date: "%d.%m.%Y", private: true}
      last_seen: {from: Letzter Kontakt, date: "%d.%m.%Y", private: true}
)"},
}};

constexpr const char* derived_columns = R"(      days: {sql: "coalesce(died_on, last_seen) - admitted"}
      died: {sql: died_on IS NOT NULL}
    where: age >= 18
    id: mrn
)";

/// The new treatment lowers the odds of readmission to 0.6, and the hazard of death to 0.7.
std::string export_row(const Hospital& hospital, int number, std::mt19937_64& random) {
  const auto chance = [&](double share) { return std::bernoulli_distribution(share)(random); };
  const auto normal = [&](double mean, double deviation) { return std::normal_distribution(mean, deviation)(random); };
  const auto date = [&](double day) {
    return fmt::format(fmt::runtime(std::string("{:") + hospital.date + "}"),
                       fmt::gmtime(static_cast<std::time_t>(day) * 86'400));
  };
  const double age = std::round(std::clamp(normal(hospital.mean_age, 11), 25.0, 99.0));
  const bool male = chance(0.58);
  const bool diabetes = chance(0.35);
  const bool treated = chance(0.45);
  const double creatinine = std::exp(normal(0.1 + (0.004 * (age - 70)) + (diabetes ? 0.12 : 0), 0.3));
  const double ejection = std::round(std::clamp(normal(38, 10), 10.0, 70.0));
  const double odds =
      std::exp(-1.2 + (0.02 * (age - 70)) + (diabetes ? 0.4 : 0) + (0.8 * std::log(creatinine))) * (treated ? 0.6 : 1);
  const bool readmitted = chance(odds / (1 + odds));
  const double hazard =
      std::exp((0.04 * (age - 70)) + (male ? 0.2 : 0) + (diabetes ? 0.3 : 0) - (0.02 * (ejection - 38))) *
      (treated ? 0.7 : 1) / 1500;
  const double lived = std::ceil(std::exponential_distribution(hazard)(random));
  const double followed = std::uniform_int_distribution(365, 1825)(random);
  const double admitted = std::uniform_int_distribution(16'436, 17'896)(random);
  std::string measured =
      hospital.micromoles ? fmt::format("{:.0f}", creatinine * 88.4) : fmt::format("{:.2f}", creatinine);
  if (hospital.delimiter == ';') std::ranges::replace(measured, '.', ',');
  const std::array<std::string, 11> cells{std::to_string(4'100'000 + (7 * number)),
                                          fmt::to_string(age),
                                          hospital.sexes.at(male ? 1 : 0),
                                          hospital.answers.at(diabetes ? 1 : 0),
                                          chance(0.04) ? hospital.missing : measured,
                                          chance(0.06) ? hospital.missing : fmt::to_string(ejection),
                                          hospital.answers.at(treated ? 1 : 0),
                                          hospital.answers.at(readmitted ? 1 : 0),
                                          date(admitted),
                                          lived <= followed ? date(admitted + lived) : "",
                                          date(admitted + std::min(lived, followed))};
  return fmt::format("{}\n", fmt::join(cells, std::string{hospital.delimiter}));
}

}  // namespace

std::vector<std::string> write_study_exports(const std::filesystem::path& folder) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): the demo is the same each time
  std::vector<std::string> names;
  for (const Hospital& hospital : hospitals) {
    std::string text = hospital.header;
    for (int number = 0; number < hospital.patients; ++number) text += export_row(hospital, number, random);
    write_file(folder / hospital.name / "export.csv", text);
    write_file(
        folder / hospital.name / "site.yml",
        fmt::format(
            "# These patients are made up.\ndatasets:\n  patients:\n    format: csv\n    train: export.csv\n{}{}",
            hospital.entry, derived_columns));
    names.emplace_back(hospital.name);
  }
  return names;
}

}  // namespace muster::cli
