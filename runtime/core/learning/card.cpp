#include "core/learning/card.hpp"

#include <cmath>
#include <map>

#include <fmt/format.h>

#include "core/learning/card_figures.hpp"

namespace muster {
namespace {

constexpr std::string_view card_prefix = "tally/card/";
/// A row for each group: its column, whether it is withheld, and its words.
constexpr const char* card_sums_name = "tally/card/sums";
/// A row for each group: its words, and each bin's rows without and with the event. The name keeps a site from sending
/// it unmasked.
constexpr const char* dense_card_name = "counts/card";

/// Each group's `auc_error`.
constexpr const char* card_errors_name = "tally/card/errors";

constexpr std::int64_t words_in_group = 35;
constexpr std::int64_t dense_width = words_in_group + (2 * ((2 * std::int64_t{max_bin}) + 1));
constexpr std::int64_t most_groups = 1000;
/// Sums of probabilities travel as whole numbers of this unit.
constexpr double probability_unit = 0x1p-32;

[[noreturn]] void malformed_card() { throw Error("its scorecard is malformed"); }

/// Calls `visit(sum, unit)` for each of the group's words.
template <class Group, class Visit>
void each_word(Group& group, Visit visit) {
  for (auto& pair : group.cells)
    for (auto& cell : pair) visit(cell, 1.0);
  visit(group.squared_errors, probability_unit);
  for (auto& tenth : group.calibration) {
    visit(tenth.rows, 1.0);
    visit(tenth.events, 1.0);
    visit(tenth.predicted, probability_unit);
  }
}

void write_words(const GroupSums& group, std::span<std::int64_t> words) {
  each_word(group, [next = words.begin()](double sum, double unit) mutable { *next++ = std::llround(sum / unit); });
}

void read_words(GroupSums& group, std::span<const std::int64_t> words) {
  if (std::ranges::min(words) < 0) malformed_card();
  each_word(group,
            [next = words.begin()](double& sum, double unit) mutable { sum = static_cast<double>(*next++) * unit; });
}

std::string part_of(std::size_t group, const char* name) { return fmt::format("{}{}/{}", card_prefix, group, name); }

void add_to(GroupSums::Tenth& into, const GroupSums::Tenth& other) {
  into = {into.rows + other.rows, into.events + other.events, into.predicted + other.predicted};
}

/// A merged run goes into the tenth of its mean prediction.
void merge_small_tenths(GroupSums& group, double floor) {
  std::vector<GroupSums::Tenth> runs(1);
  for (const GroupSums::Tenth& tenth : std::exchange(group.calibration, {}))
    add_to(runs.back().rows >= floor ? runs.emplace_back() : runs.back(), tenth);
  if (runs.size() > 1 && runs.back().rows < floor) add_to(runs[runs.size() - 2], std::exchange(runs.back(), {}));
  for (const GroupSums::Tenth& run : runs)
    if (run.rows >= floor)
      add_to(group.calibration.at(static_cast<std::size_t>(std::min(10 * run.predicted / run.rows, 9.0))), run);
}

void withhold_small_groups(std::vector<GroupSums*> groups, double floor) {
  const auto is_small = [floor](const GroupSums& group) {
    return std::ranges::any_of(std::array{false, true}, [&](bool event) {
      return group.with_event(event) > 0 && group.with_event(event) < floor;
    });
  };
  std::ranges::stable_sort(groups, {},
                           [&](const GroupSums* group) { return std::pair(!is_small(*group), group->rows()); });
  for (GroupSums hidden; GroupSums* group : groups) {
    if (group->rows() == 0 || (!is_small(*group) && !is_small(hidden))) continue;
    hidden.merge(*group);
    *group = {.column = group->column, .withheld = true};
  }
}

}  // namespace

void GroupSums::merge(const GroupSums& other) {
  if (other.rows() > 0) auc_error = rows() == 0 ? other.auc_error : NAN;
  for (const std::size_t event : {0, 1})
    for (const std::size_t predicted : {0, 1}) cells.at(event).at(predicted) += other.cells.at(event).at(predicted);
  squared_errors += other.squared_errors;
  for (std::size_t tenth = 0; tenth < calibration.size(); ++tenth)
    add_to(calibration.at(tenth), other.calibration.at(tenth));
  scores.insert(scores.end(), other.scores.begin(), other.scores.end());
  std::ranges::transform(correction, other.correction, correction.begin(), std::plus());
}

Card empty_card(const std::vector<Subgroups>& subgroups) {
  Card card(1);
  for (std::size_t column = 0; const Subgroups& by : subgroups)
    card.insert(card.end(), by.levels.size() + 1, {.column = ++column});
  return card;
}

std::vector<std::string> group_names(const std::vector<Subgroups>& subgroups) {
  std::vector<std::string> names{"(all)"};
  for (const Subgroups& by : subgroups) {
    for (const std::string& level : by.levels) names.push_back(by.column + "=" + level);
    names.push_back(by.column + "=(missing)");
  }
  return names;
}

void add_card(Payload& result, const Card& card) {
  Tensor sums = Tensor::zeros(card_sums_name, DType::i64, {std::ssize(card), 2 + words_in_group});
  for (std::size_t place = 0; place < card.size(); ++place) {
    const auto row = sums.mutable_values<std::int64_t>().subspan(place * (2 + words_in_group));
    row[0] = static_cast<std::int64_t>(card[place].column);
    row[1] = card[place].withheld ? 1 : 0;
    write_words(card[place], row.subspan(2));
    result.tensors.push_back(encode_scores(card[place].scores).renamed(part_of(place, scores_name)));
  }
  result.tensors.push_back(std::move(sums));
  std::vector<double> errors;
  std::ranges::transform(card, std::back_inserter(errors),
                         [](const GroupSums& group) { return std::isnan(group.auc_error) ? -1 : group.auc_error; });
  result.tensors.push_back(Tensor::of(card_errors_name, errors));
}

std::optional<Card> card_in(const Payload& result) {
  const Tensor* sums = result.find(card_sums_name);
  if (sums == nullptr) return std::nullopt;
  const Shape& shape = sums->shape();
  if (shape.size() != 2 || shape[0] < 1 || shape[0] > most_groups || shape[1] != 2 + words_in_group) malformed_card();
  Card card(shape[0]);
  const auto errors = result.at(card_errors_name).values<double>();
  if (errors.size() != card.size()) malformed_card();
  for (std::size_t place = 0; place < card.size(); ++place) {
    GroupSums& group = card[place];
    const auto row = sums->values<std::int64_t>().subspan(place * shape[1], shape[1]);
    group.column = static_cast<std::size_t>(row[0]);
    group.withheld = row[1] != 0;
    if (errors[place] >= 0) group.auc_error = errors[place];
    read_words(group, row.subspan(2));
    group.scores = decode_scores(result.at(part_of(place, scores_name)));
    if (const Tensor* exact = result.find(part_of(place, exact_name))) {
      if (exact->size() != 2 || !exact->finite()) malformed_card();
      group.correction = correction_of(group.scores, exact->values<double>()[0], exact->values<double>()[1]);
    }
  }
  return card;
}

void hold_card_to_floor(Payload& result, std::size_t floor) {
  auto card = floor > 1 ? card_in(result) : std::nullopt;
  if (!card) return;
  std::map<std::size_t, std::vector<GroupSums*>> by_column;
  for (GroupSums& group : std::span(*card).subspan(1)) by_column[group.column].push_back(&group);
  for (const auto& [column, groups] : by_column) withhold_small_groups(groups, static_cast<double>(floor));
  // The site's count of rows may be of more than the card has, as where rows weigh nothing.
  if (card->front().rows() < static_cast<double>(floor)) card->front() = {.withheld = true};
  for (GroupSums& group : *card) {
    merge_small_tenths(group, static_cast<double>(floor));
    group.auc_error = delong_error(group.scores);
  }
  std::erase_if(result.tensors, [](const Tensor& tensor) { return tensor.name().starts_with(card_prefix); });
  add_card(result, *card);
}

Tensor dense_card(const Card& card) {
  Tensor dense = Tensor::zeros(dense_card_name, DType::i64, {std::ssize(card), dense_width});
  for (std::size_t place = 0; place < card.size(); ++place) {
    const auto row = dense.mutable_values<std::int64_t>().subspan(place * dense_width);
    write_words(card[place], row);
    for (const ScoreRow& bin : card[place].scores) {
      const auto pair = row.subspan(words_in_group + (2 * std::int64_t{bin.first + max_bin}));
      pair[0] = std::llround(bin.negatives);
      pair[1] = std::llround(bin.positives);
    }
  }
  return dense;
}

bool has_dense_card(const Payload& result) { return result.find(dense_card_name) != nullptr; }

Card card_of_sum(const Payload& sum, Card empty, std::size_t floor) {
  const auto words = sum.at(dense_card_name).values<std::int64_t>();
  if (std::ssize(words) != std::ssize(empty) * dense_width || std::ranges::min(words) < 0) malformed_card();
  for (std::size_t place = 0; place < empty.size(); ++place) {
    const auto row = words.subspan(place * dense_width, dense_width);
    read_words(empty[place], row.first(words_in_group));
    std::int32_t bin = -max_bin;
    for (auto pair = row.subspan(words_in_group); !pair.empty(); pair = pair.subspan(2), ++bin)
      if (const auto without = static_cast<double>(pair[0]), with = static_cast<double>(pair[1]); without + with > 0)
        empty[place].scores.push_back({0, bin, bin, without, with, without + with});
  }
  Payload held;
  add_card(held, empty);
  hold_card_to_floor(held, floor);
  merge_small_bins(held, floor);
  return card_in(held).value();
}

}  // namespace muster
