#include "fuzz/targets.hpp"

#include <fstream>

#include <fmt/format.h>

#include <muster/testing.hpp>

#include "core/base/digest.hpp"
#include "core/base/file.hpp"
#include "core/job/job_check.hpp"
#include "core/tensor/payload_codec.hpp"
#include "core/tensor/safetensors.hpp"
#include "wire/bundle.hpp"

namespace muster::fuzz {
namespace {

using namespace std::string_literals;

const std::filesystem::path& scratch() {
  static const TemporaryFolder folder;
  return folder.path();
}

void read_ends(const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) {
    std::vector<double> values(std::min<std::size_t>(tensor.size(), 5000));
    tensor.read(0, values);
    tensor.read(tensor.size() - values.size(), values);
  }
}

void safetensors(const std::string& input) {
  const TensorFile file = decode_safetensors(Bytes::copy_of(input));
  read_ends(file.tensors);
  if (decode_safetensors(encode_safetensors(file).joined()).tensors.size() != file.tensors.size())
    throw std::logic_error("the tensors do not survive being written again");
}

/// A payload's head, and after a "%%" its tensors.
void compressed(const std::string& input) {
  const std::size_t mark = input.find("%%");
  if (proto::PayloadHead head; mark != std::string::npos && head.ParseFromString(input.substr(0, mark)))
    read_ends(decode_payload(head, Bytes::copy_of(input.substr(mark + 2))).tensors);
}

std::string sound_compressed(const Compression& how) {
  proto::PayloadHead head;
  const Blob tensors =
      encode_tensors(compress({Tensor::of<float>("a", {1, -2, 3, 4, 5})}, how, 1, *head.mutable_packed()));
  return fmt::format("{}%%{}", head.SerializeAsString(), tensors.joined().text());
}

/// `entry` has {0} for a file, and {1} for a second, which follows a "%" in the input.
void dataset(const std::string& entry, const std::string& input) {
  static TestKit kit({});
  const std::size_t mark = std::min(input.rfind('%'), input.size());
  std::ofstream(scratch() / "x", std::ios::binary) << input.substr(0, mark);
  std::ofstream(scratch() / "y", std::ios::binary) << input.substr(std::min(mark + 1, input.size()));
  for (const DataSpec& data : {DataSpec{.use = DataSpec::Use::prediction}, DataSpec{.use = DataSpec::Use::survey},
                               DataSpec{.problem = "regression"}}) {
    const auto opened =
        kit.make<Dataset>(fmt::format(fmt::runtime(entry), (scratch() / "x").string(), (scratch() / "y").string()));
    const Split& split = opened->open("train", data);
    split.classes();
    for (const std::int64_t row : {std::int64_t{0}, static_cast<std::int64_t>(split.size()) - 1})
      if (split.size() > 0) read_ends({split.read({&row, 1}).inputs});
  }
}

void manifest(const std::string& input) {
  proto::Bundle bundle;
  if (!bundle.ParseFromString(input)) return;
  const OpenedBundle opened = read_bundle(bundle);
  code_in(opened.files);
  for (const proto::FileEntry& file : opened.files.files())
    if (!path_inside("/job", file.path()).lexically_normal().string().starts_with("/job/"))
      throw std::logic_error("a file lies outside its job's folder");
}

std::string sound_manifest() {
  proto::Manifest contents;
  contents.set_format(1);
  contents.add_overrides("seed=2");
  contents.set_continues_job("0123456789ab");
  FileSet files;
  for (const char* path : {"job.yml", "scripts/a.py"}) files.add(path, Bytes::copy_of("x"), sha256("x"s));
  *contents.mutable_contents() = files.list;
  proto::Bundle bundle;
  bundle.set_manifest(contents.SerializeAsString());
  proto::Retune retune;
  retune.set_job(read_bundle(bundle).id);
  retune.set_number(1);
  retune.add_overrides("server.controllers.0.rounds=2");
  bundle.add_retunes()->set_manifest(retune.SerializeAsString());
  return bundle.SerializeAsString();
}

/// A job.yml, and after a "%" a `--set`.
void options(const std::string& input) {
  static Catalog catalog;
  const std::size_t mark = input.rfind('%');
  JobSpec job = parse_job(input.substr(0, mark), scratch() / "empty",
                          mark == std::string::npos ? std::vector<std::string>() : std::vector{input.substr(mark + 1)});
  check_job(job, catalog, false);
  to_yaml(*job.root);
}

/// Each controller checks it in its own way.
void formula(const std::string& input) {
  static Catalog catalog;
  std::size_t refusals = 0;
  for (const char* type : {"glm", "cox", "kaplan_meier"}) {
    JobSpec job = parse_job(fmt::format("name: a\ndata: {{categorical: {{sex: [F, M], cp: [a, b, c]}}}}\n"
                                        "server: {{controllers: [{{type: {}, formula: x}}]}}\n"
                                        "site: {{executors: [{{tasks: \"*\", type: analysis, dataset: d}}]}}",
                                        type),
                            scratch() / "empty", {});
    job.server.actors[0].setting->find("formula")->text = input;
    try {
      check_job(job, catalog, false);
    } catch (const InputError& error) {
      const char* cause = input.find('\0') == std::string::npos ? "the formula" : "holds a NUL character";
      if (std::string_view(error.what()).find(cause) == std::string_view::npos) throw std::logic_error(error.what());
      if (++refusals == 3) throw;
    }
  }
}

constexpr const char* sound_job = R"(name: a
sites: {min: 5, only: [a*]}
model: {type: zeros, values: 16}
data: {classes: [x, y], columns: [a, b], categorical: {b: [u, v]}, resize: 8}
server:
  controllers:
    - &c {type: fedavg, rounds: 1e1, quorum: "5", grace: 1.5m, aggregator: {type: krum, f: 1}, evaluate: {val: {best: auc}}}
    - {<<: *c, server_optimizer: {type: adam}}
site:
  executors: [{tasks: ["*"], type: shift, add: -0.5, delay: 20ms}]
  task_result_filters:
    - {type: exclude, tensors: ["t*"], must_match: no}
%server.controllers.0.rounds=2)";

std::string npy_bytes(const std::string& code, const std::string& shape, const std::string& values) {
  const std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}\n", code, shape);
  return "\x93NUMPY\x01\x00"s + static_cast<char>(header.size()) + '\0' + header + values;
}

}  // namespace

const std::map<std::string, Target>& targets() {
  static const std::map<std::string, Target> all{
      {"safetensors",
       {safetensors,
        {std::string(encode_safetensors(
                         {{Tensor::of<float>("a", {1, 2}), Tensor::zeros("b", DType::bf16, {2, 1})}, {{"k", "v"}}})
                         .joined()
                         .text())}}},
      {"idx",
       {std::bind_front(dataset, "{{format: idx, train: {{images: {0}, labels: {1}}}}}"),
        {"\0\0\x08\x03\0\0\0\2\0\0\0\1\0\0\0\1xy%\0\0\x08\1\0\0\0\2\0\1"s}}},
      {"npy",
       {std::bind_front(dataset, "{{format: npy, train: {{x: {0}, y: {1}}}}}"),
        {npy_bytes("<u2", "2, 1, 1", "\0\0\1\0"s) + "%" + npy_bytes("|u1", "2,", "\0\1"s)}}},
      {"libsvm",
       {std::bind_front(dataset, "{{format: libsvm, train: {0}}}"),
        {"1 1:0.5 3:1e2 # a\r\n0 2:nan\n", "1:2 0:1\n0:0.5 4:-1\n"}}},
      {"compressed",
       {compressed,
        {sound_compressed({.bits = 4}), sound_compressed({.choice = proto::Packed::RANDOM, .keep = 0.5}),
         sound_compressed({.bits = 8, .choice = proto::Packed::LARGEST, .keep = 0.5})}}},
      {"formula",
       {formula,
        {"y ~ (age + sex + cp)^2 - cp:sex + log(`a b` / 2e3) * I(cp == \"a\" | !x > -1) + offset(t) - 1",
         "Surv(t, sex == 'M') ~ factor(cp) * I(x^2) + strata(w, site)", "Surv(t, e) ~ sex + site"}}},
      {"manifest", {manifest, {sound_manifest()}}},
      {"options", {options, {sound_job}}},
  };
  return all;
}

}  // namespace muster::fuzz
