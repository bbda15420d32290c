#include "secure/fixed_point.hpp"

#include <cmath>

#include <fmt/format.h>

namespace muster::secure {
namespace {

DType word_for(DType dtype, const SecureAggregation& terms) {
  return is_floating(dtype) && terms.bits == 32 ? DType::i32 : DType::i64;
}

/// The factor that a site's floating values are multiplied by. The cohort's factors add up to the word's range, less
/// room for each site's rounding.
double factor_of(const std::string& tensor, const Cohort& cohort, std::size_t place) {
  double total = 0;
  for (const proto::Advert& advert : cohort.adverts) total += advert.weight();
  const double share = tensor.starts_with(control_prefix) ? 1 / static_cast<double>(cohort.adverts.size())
                                                          : cohort.adverts[place].weight() / (total > 0 ? total : 1);
  return share * (cohort.terms.bits == 32 ? 0x1p31 - SecureAggregation::max_sites : 0x1p62) / cohort.terms.range;
}

/// Larger than a mask's block, since each read from the spool and each write to it is a system call.
constexpr std::size_t stride = 16 * Mask::block;

template <class Word>
void to_words(const Tensor& tensor, std::size_t first, std::span<Word> words, double factor, double range) {
  std::array<double, Mask::block> values{};
  tensor.read(first, std::span(values).first(words.size()));
  bool fits = true;
  for (const double value : values) fits &= std::abs(value) <= range;
  if (!fits)
    throw Error(fmt::format(
        "the update of tensor \"{}\" has a value beyond {}; raise secure_aggregation.range, or clip the update",
        tensor.name(), range));
  for (std::size_t i = 0; i < words.size(); ++i)
    words[i] = static_cast<std::make_signed_t<Word>>((values[i] * factor) + std::copysign(0.5, values[i]));
}

void to_exact_words(const Tensor& tensor, std::size_t first, std::span<std::uint64_t> words, std::int64_t weight,
                    std::int64_t sites) {
  const std::span values(reinterpret_cast<std::int64_t*>(words.data()), words.size());
  tensor.read(first, values);
  const std::int64_t most = std::numeric_limits<std::int64_t>::max() / sites / std::max<std::int64_t>(weight, 1);
  for (std::int64_t& value : values) {
    if (value > most || value < -most)
      throw Error(fmt::format("tensor \"{}\" has a value whose sum could overflow 64 bits", tensor.name()));
    value *= weight;
  }
}

template <class Word, class Fill>
Tensor masked(const Tensor& tensor, std::vector<Mask>& masks, Fill fill) {
  Tensor out = Tensor::allocate(tensor.name(), dtype_of<std::make_signed_t<Word>>(), tensor.shape());
  std::vector<Word> words;
  for (std::size_t first = 0; first < tensor.size(); first += stride) {
    words.resize(std::min(stride, tensor.size() - first));
    for (std::size_t at = 0; at < words.size(); at += Mask::block) {
      const auto block = std::span(words).subspan(at, std::min(Mask::block, words.size() - at));
      fill(first + at, block);
      for (Mask& mask : masks) mask.apply(block);
    }
    out.write_bytes(first * sizeof(Word), std::as_bytes(std::span(words)));
  }
  return out;
}

/// Calls `use` with each block of the sum.
template <class Word, class Use>
void add_up(const std::vector<const Tensor*>& terms, std::vector<Mask>& masks, Use use) {
  std::vector<std::byte> scratch;
  std::vector<Word> sums;
  for (std::size_t first = 0; first < terms.front()->size(); first += stride) {
    sums.assign(std::min(stride, terms.front()->size() - first), 0);
    for (const Tensor* term : terms) {
      const auto* words = reinterpret_cast<const Word*>(
          term->bytes().read(first * sizeof(Word), sums.size() * sizeof(Word), scratch).data());
      std::ranges::transform(sums, std::span(words, sums.size()), sums.begin(), std::plus());
    }
    for (std::size_t at = 0; at < sums.size(); at += Mask::block)
      for (Mask& mask : masks) mask.apply(std::span(sums).subspan(at, std::min(Mask::block, sums.size() - at)));
    use(first, std::span(reinterpret_cast<std::make_signed_t<Word>*>(sums.data()), sums.size()));
  }
}

/// To the nearest, and ties to even.
std::int64_t quotient(std::int64_t sum, std::int64_t count) {
  const std::int64_t remainder = ((sum % count) + count) % count;
  const std::int64_t floor = (sum / count) - (sum % count < 0 ? 1 : 0);
  return 2 * remainder > count || (2 * remainder == count && floor % 2 != 0) ? floor + 1 : floor;
}

}  // namespace

std::vector<Tensor> encode(const Payload& result, const Cohort& cohort, std::size_t place, std::vector<Mask>& masks) {
  const bool is_update = result.kind != PayloadKind::custom;
  std::vector<Tensor> out;
  for (const auto& [name, own] : result.by_name()) {
    const Tensor& tensor = *own;
    if (!is_update && tensor.dtype() != DType::i64)
      throw Error(fmt::format("tensor \"{}\" must hold 64-bit integers (i64) to be summed", name));
    const auto fill = [&, factor = factor_of(tensor.name(), cohort, place)](std::size_t first, auto words) {
      to_words(tensor, first, words, factor, cohort.terms.range);
    };
    const auto fill_exactly = [&](std::size_t first, std::span<std::uint64_t> words) {
      to_exact_words(tensor, first, words, is_update ? cohort.adverts[place].samples() : 1, std::ssize(cohort.adverts));
    };
    if (!is_floating(tensor.dtype()))
      out.push_back(masked<std::uint64_t>(tensor, masks, fill_exactly));
    else
      out.push_back(cohort.terms.bits == 32 ? masked<std::uint32_t>(tensor, masks, fill)
                                            : masked<std::uint64_t>(tensor, masks, fill));
  }
  return out;
}

void check_words(const Payload& masked, const Cohort& cohort) {
  const auto fits = [&](const auto& entry, std::uint32_t dtype) {
    return dtype <= static_cast<std::uint32_t>(DType::c64) &&
           entry.second->dtype() == word_for(static_cast<DType>(dtype), cohort.terms);
  };
  if (!std::ranges::equal(masked.by_name(), cohort.adverts.front().dtypes(), fits))
    throw Error("its masked tensors are not those that were advertised");
}

std::vector<Tensor> add_words(const std::vector<Result>& results) {
  std::vector<Mask> none;
  std::vector<Tensor> out;
  for (const Tensor& first : results.front().payload.tensors) {
    std::vector<const Tensor*> terms;
    for (const Result& result : results) {
      const Tensor* own = terms.emplace_back(result.payload.find(first.name()));
      if (own == nullptr || own->dtype() != DType::i64 || own->shape() != first.shape() ||
          result.payload.tensors.size() != results.front().payload.tensors.size())
        throw RoundFailed(fmt::format("the sites disagree on the masked tensor \"{:.200}\"", first.name()));
    }
    Tensor& sum = out.emplace_back(Tensor::allocate(first.name(), DType::i64, first.shape()));
    add_up<std::uint64_t>(terms, none, [&](std::size_t at, std::span<std::int64_t> words) {
      sum.write_bytes(at * sizeof(std::int64_t), std::as_bytes(words));
    });
  }
  return out;
}

std::vector<Tensor> decode(const std::vector<Result>& survivors, PayloadKind kind, const Cohort& cohort,
                           std::vector<Mask>& masks) {
  std::map<std::string_view, std::vector<const Tensor*>> columns;
  std::int64_t samples = 0;
  for (const Result& survivor : survivors) {
    samples += cohort.adverts[cohort.place_of(survivor.site)].samples();
    for (const Tensor& tensor : survivor.payload.tensors) columns[tensor.name()].push_back(&tensor);
  }
  std::vector<Tensor> out;
  for (const auto& [name, terms] : columns) {
    const Tensor& first = *terms.front();
    if (std::ranges::count(terms, first.shape(), &Tensor::shape) != std::ssize(survivors) ||
        std::ranges::count(terms, first.dtype(), &Tensor::dtype) != std::ssize(survivors))
      throw Error(fmt::format("the sites disagree on the masked tensor \"{:.200}\"", name));
    const auto dtype = static_cast<DType>(cohort.adverts.front().dtypes(static_cast<int>(out.size())));
    Tensor& pooled = out.emplace_back(Tensor::allocate(first.name(), dtype, first.shape()));
    double factors = 0;
    for (const Result& survivor : survivors) factors += factor_of(first.name(), cohort, cohort.place_of(survivor.site));
    std::vector<double> means;
    const auto divide = [&](std::size_t at, auto sums) {
      means.assign(sums.begin(), sums.end());
      for (double& mean : means) mean /= factors;
      pooled.write(at, means);
    };
    const auto divide_exactly = [&](std::size_t at, std::span<std::int64_t> sums) {
      if (kind != PayloadKind::custom)
        for (std::int64_t& sum : sums) sum = quotient(sum, std::max<std::int64_t>(samples, 1));
      pooled.write(at, std::span<const std::int64_t>(sums));
    };
    if (!is_floating(dtype))
      add_up<std::uint64_t>(terms, masks, divide_exactly);
    else if (first.dtype() == DType::i32)
      add_up<std::uint32_t>(terms, masks, divide);
    else
      add_up<std::uint64_t>(terms, masks, divide);
  }
  return out;
}

}  // namespace muster::secure
