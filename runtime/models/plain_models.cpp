// Models that are only tensors, with no architecture.

#include <string>

#include <muster/plugin.hpp>
#include <muster/safetensors.hpp>

namespace muster::models {
namespace {

class FileModel final : public Model {
 public:
  explicit FileModel(Options& options)
      : file_(options.required<std::filesystem::path>(
            "file", "a safetensors file or a Hugging Face folder, in the job's folder")) {
    try {
      if (!file_.empty() && options.server_file("file")) load_safetensors(file_);
    } catch (const InputError& error) {
      options.reject("file", error.what());
    }
  }

  std::vector<Tensor> initial_weights(Context& /*context*/) override { return load_safetensors(file_); }

 private:
  std::filesystem::path file_;
};

class FromSite final : public Model {
 public:
  explicit FromSite(Options& options)
      : site_(options.required<std::string>("from_site", "the site whose executor makes the first model")) {
    const auto config = options.optional<std::filesystem::path>(
        "config", "a folder with a Hugging Face model's or adapter's settings, which the result gets");
    if (config && !exists(*config / "config.json") && !exists(*config / "adapter_config.json"))
      options.reject("config", "\"config\" must be a folder that has a config.json or an adapter_config.json");
  }

  std::vector<Tensor> initial_weights(Context& /*context*/) override {
    throw Error("the first model comes from " + site_);
  }
  std::string from_site() const override { return site_; }

  static std::vector<HelperTask> helpers(const JobInfo& /*job*/) {
    return {{.name = std::string(first_model_task),
             .beside = "train",
             .sends = "the site's own model, as the job's first"}};
  }

 private:
  std::string site_;
};

class Zeros final : public Model {
 public:
  explicit Zeros(Options& options)
      : tensors_(options.get("tensors", 1, "how many tensors, named t0, t1 and so on", {.min = 1, .max = 100'000})),
        values_(options.required<std::int64_t>("values", "how many f32 values each has", at_least(0))),
        width_(options.optional<std::int64_t>("width", "makes each a table, with this many values in a row",
                                              at_least(1))) {
    if (width_ && values_ % *width_ != 0) options.reject("width", "\"values\" must be a multiple of \"width\"");
    if (values_ > (std::int64_t{1} << 34U) / tensors_)
      options.reject("values", "a model of zeros can have at most 64 GiB");
  }

  std::vector<Tensor> initial_weights(Context& /*context*/) override {
    std::vector<Tensor> tensors;
    tensors.reserve(tensors_);
    const Shape shape = width_ ? Shape{values_ / *width_, *width_} : Shape{values_};
    for (int i = 0; i < tensors_; ++i) tensors.push_back(Tensor::zeros("t" + std::to_string(i), DType::f32, shape));
    return tensors;
  }

 private:
  int tensors_;
  std::int64_t values_;
  std::optional<std::int64_t> width_;
};

}  // namespace
}  // namespace muster::models

MUSTER_PLUGIN(registry) {
  registry.add<muster::models::FileModel>("file", "The tensors of a file. `{file: NAME}` needs no type.",
                                          {.only_tensors = true});
  registry.add<muster::models::FromSite>(
      "from_site", "What one site answers to the task submit_model. `{from_site: NAME}` needs no type.",
      {.helpers = muster::models::FromSite::helpers,
       .only_tensors = true,
       .usual_tasks = {{std::string(muster::first_model_task), muster::ReleaseKind::own_model}}});
  registry.add<muster::models::Zeros>("zeros", "Tensors of zeros, for connection checks and benchmarks.",
                                      {.only_tensors = true});
}
