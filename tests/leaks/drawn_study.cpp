#include "leaks/drawn_study.hpp"

#include <fmt/format.h>

namespace muster::test {
namespace {

class Drawer {
 public:
  Drawer(Chance& chance, std::string data, bool hides_records)
      : chance_(chance), data_(std::move(data)), hides_records_(hides_records) {}

  DrawnStudy study() {
    DrawnStudy drawn{classes_ && chance_.one_in(2) ? scoring_job()
                     : chance_.one_in(5)           ? analysis_job()
                     : chance_.one_in(7)           ? boosting_job()
                                                   : model_job(),
                     {Stage()}};
    // Sites that differ refuse most jobs between them, so they often have one policy.
    Json shared = policy();
    if (drawn.job["server"]["controllers"][0].contains("secure_aggregation") && chance_.one_in(2))
      shared["require_secure_aggregation"] = true;
    if (drawn.job["site"].dump().find(R"("shuffle":false)") != std::string::npos && chance_.one_in(3))
      shared["min_count"] = 1;
    if (drawn.job["site"].dump().find("gaussian_dp") != std::string::npos && chance_.one_in(2))
      shared["privacy_budget"]["d"]["epsilon"] = 1000;
    if (hides_records_ && !chance_.one_in(4)) shared["privacy_budget"]["d"] = {{"epsilon", 1000}, {"unit", "record"}};
    if (drawn.job["server"]["controllers"][0].contains("baselines") && chance_.one_in(2))
      shared["share_local_models"] = true;
    // What compression has yet to send reaches a clone only where no filter and no policy drops it.
    if (drawn.job.contains("compression") && !hides_records_ && chance_.one_in(2)) {
      drawn.job["site"]["task_result_filters"] = Json::array();
      shared = Json::object();
    }
    const bool alike = !chance_.one_in(3);
    for (Json& site : drawn.stages[0].sites)
      site = {{"datasets", {{"d", dataset()}}}, {"policy", alike ? shared : policy()}};
    for (Json job = drawn.job; drawn.stages.size() < 3 && !chance_.one_in(3);) {
      Stage next = drawn.stages.back();
      next.begins = chance_.one_in(4) ? Stage::Begins::retuned : Stage::Begins::cloned;
      go_on(job, next);
      drawn.stages.push_back(std::move(next));
    }
    return drawn;
  }

 private:
  Json any(const char* choices) {
    const Json all = Json::parse(choices);
    return all.at(chance_.below(all.size()));
  }

  static Json noise() { return {{"type", "gaussian_dp"}, {"clip", noise_clip}, {"noise_multiplier", 1}}; }
  static Json local_weights() { return {{"type", "exclude"}, {"tensors", {"0.weight"}}, {"must_match", false}}; }

  Json dataset() {
    const auto table = [this](std::size_t odds, const char* split) {
      return fmt::format("{}/{}-{}.csv", data_,
                         chance_.one_in(odds) ? any(R"(["one", "three"])").get<std::string>() : "large", split);
    };
    Json entry{{"format", "csv"},
               {"label", classes_ ? "sick" : "y"},
               {"id", "mrn"},
               {"train", table(7, "train")},
               {"test", table(3, "test")}};
    entry["holdout"]["group"] = "ward";
    if (chance_.one_in(4)) entry["holdout"]["val"] = 0.3;
    return entry;
  }

  Json policy() {
    Json drawn = Json::object();
    const auto impose = [&](Json filter) {
      if (chance_.one_in(2)) filter["tasks"] = {"train"};
      drawn["task_result_filters"].push_back(std::move(filter));
    };
    for (std::size_t parts = chance_.below(3); parts > 0; --parts) {
      switch (chance_.below(9)) {
        case 0:
        case 1: drawn["privacy_budget"]["d"]["epsilon"] = any("[1000, 1000, 1000, 8, 0]"); break;
        case 2: impose(noise()); break;
        case 3:
          impose(chance_.one_in(2) ? local_weights() : any(R"([{"type": "clip", "norm": 1}, {"type": "percentile"}])"));
          break;
        case 4:
          drawn["require_secure_aggregation"] = any(R"([true, true, {"threshold": 3}, {"peers": ["site-2"]}])");
          break;
        case 5: drawn[any(R"(["share_metrics", "share_points"])")] = false; break;
        case 6:
          drawn["tasks"] = any(R"([["train"], ["evaluate", "fit"], ["train", "evaluate", "statistics"], ["boost.*"]])");
          break;
        case 7: drawn["min_count"] = any("[1, 1, 10]"); break;
        default: drawn.update(any(R"([{"share_logs": true}, {"share_errors": "none"}, {"datasets": []}])"));
      }
    }
    return drawn;
  }

  Json scoped(Json entry, std::size_t odds) {
    if (chance_.one_in(odds)) entry["sites"] = any(R"([["site-1"], ["site-2", "site-3"], ["site-[12]"]])");
    return entry;
  }

  Json columns() {
    return chance_.one_in(5) ? any(R"([["a", "rare"], ["a", "mrn"], ["ward", "b"], ["a", "MRN"]])") : Json{"a", "b"};
  }

  void mask(Json& controller, std::size_t odds) {
    if (chance_.one_in(odds)) controller["secure_aggregation"] = {{"threshold", 2 + chance_.below(2)}};
  }

  Json boosting_job() {
    Json controller{{"type", "boosting"}, {"rounds", 1}, {"params", {{"max_depth", 2}, {"min_child_weight", 0}}}};
    if (chance_.one_in(8)) controller["params"]["max_bin"] = 4;
    if (chance_.one_in(3)) controller["params"]["subsample"] = 0.05;
    if (classes_) controller["params"].update({{"objective", "binary:logistic"}, {"eval_metric", {"auc"}}});
    mask(controller, 3);
    Json job{{"name", "drawn"},
             {"sites", {{"min", controller.contains("secure_aggregation") ? 3 : 1}}},
             {"server", {{"controllers", {controller}}}},
             {"site", {{"executors", {{{"tasks", "boost.*"}, {"type", "boosting"}, {"dataset", "d"}}}}}}};
    if (chance_.one_in(4)) job["server"]["controllers"][0]["secure_aggregation"] = false;
    if (!chance_.one_in(4)) job["data"]["columns"] = columns();
    return job;
  }

  Json analysis_job() {
    Json controller = any(R"json([
        {"type": "describe", "columns": ["a", "rare", "grade", "few"], "by": "sick"}, {"type": "describe", "columns": ["a", "grade"], "by_site": false},
        {"type": "describe", "columns": ["y", "sick", "rare"], "by": "grade"}, {"type": "describe", "columns": ["mrn"]},
        {"type": "describe", "columns": ["few", "grade", "ward"]}, {"type": "describe", "columns": ["grade", "few"], "by_site": true},
        {"type": "glm", "formula": "y ~ a + sick"}, {"type": "glm", "formula": "y ~ grade"}, {"type": "glm", "formula": "y ~ rare"},
        {"type": "glm", "formula": "y ~ I(a > 1.2)"}, {"type": "glm", "formula": "y ~ I(a * (a > 1.2))"}, {"type": "glm", "formula": "y ~ a + site"},
        {"type": "glm", "formula": "sick ~ b", "family": "binomial", "by_site": true}, {"type": "glm", "formula": "y ~ mrn"},
        {"type": "cox", "formula": "Surv(y, sick) ~ a"}, {"type": "cox", "formula": "Surv(y, a > 1.2) ~ b"},
        {"type": "kaplan_meier", "formula": "Surv(y, sick) ~ 1", "step": 0.01}, {"type": "kaplan_meier", "formula": "Surv(y, sick) ~ grade"}])json");
    controller["max_failed_rounds"] = 1;
    mask(controller, 3);
    return {
        {"name", "drawn"},
        {"sites",
         {{"min",
           controller.contains("secure_aggregation") ? controller["secure_aggregation"]["threshold"].get<int>() : 1}}},
        {"data", {{"categorical", {{"grade", {"1", "2", "3"}}, {"sick", {"0", "1"}}}}}},
        {"server", {{"controllers", {controller}}}},
        {"site", {{"executors", {{{"tasks", "analysis.*"}, {"type", "analysis"}, {"dataset", "d"}}}}}}};
  }

  Json trainer() {
    Json entry = any(R"([{}, {}, {"steps": 1, "batch_size": 1, "shuffle": false}, {"steps": 3, "batch_size": 2},
                         {"steps": 50, "batch_size": 1, "shuffle": false}, {"send": "diff"}, {"fedprox": 0.1}])");
    entry.update({{"type", "torch.trainer"}, {"dataset", "d"}, {"optimizer", {{"lr", 0.02}}}});
    if (hides_records_ && !chance_.one_in(4)) entry["dp_sgd"] = {{"clip", noise_clip}, {"noise_multiplier", 1}};
    return entry;
  }

  /// With a shift of 0, whatever it sends but zeros has come from somewhere else.
  Json shift() {
    Json entry{{"type", "shift"}, {"add", 0}};
    if (chance_.one_in(2)) entry.update({{"send", "rows"}, {"share", 0.4}});
    return entry;
  }

  Json executors() {
    Json evaluator{{"type", "torch.evaluator"}, {"dataset", "d"}};
    const Json statistics{{"type", "statistics"}, {"dataset", "d"}};
    if (hides_records_ && classes_ && chance_.one_in(2)) evaluator["record_noise"]["epsilon"] = 1;
    Json list = Json::array();
    const auto bind = [&](Json entry, Json tasks) {
      entry["tasks"] = std::move(tasks);
      list.push_back(std::move(entry));
    };
    if (chance_.one_in(5)) bind(scoped(chance_.one_in(3) ? trainer() : shift(), 1), {"train", "fit"});
    if (chance_.one_in(8))
      bind(scoped(std::array{evaluator, statistics, trainer()}.at(chance_.below(3)), 2),
           any(R"(["train", "fit", "evaluate"])"));
    bind(trainer(), {"train", "fit"});
    bind(evaluator, "evaluate");
    return list;
  }

  Json filters() {
    Json list = Json::array();
    if (chance_.one_in(3)) list.push_back(local_weights());
    if (chance_.one_in(5))
      list.push_back(any(R"([{"type": "clip", "norm": 1}, {"type": "percentile"}, {"type": "attack.sign_flip"},
                             {"type": "attack.gaussian"}, {"type": "attack.nan"}, {"type": "attack.lossy_link"},
                             {"type": "attack.label_flip"}, {"type": "attack.corrupt_input", "factor": 0}])"));
    if (chance_.one_in(2)) list.push_back(noise());
    for (Json& filter : list) {
      filter = scoped(filter, 8);
      if (chance_.one_in(5)) filter["tasks"] = any(R"(["train", "fit", "evaluate"])");
    }
    return list;
  }

  Json controller() {
    if (chance_.one_in(6)) return {{"type", "cross_site_eval"}, {"model_task", any(R"(["train", "fit"])")}};
    Json entry{{"type", chance_.one_in(6) ? "cyclic" : "fedavg"}, {"rounds", 1}, {"max_failed_rounds", 1}};
    if (chance_.one_in(2)) entry["evaluate"][any(R"(["test", "test", "train"])")] = Json::object();
    if (entry["type"] == "cyclic" && chance_.one_in(2)) entry.update({{"type", "fedbuff"}, {"buffer", 1}});
    if (entry["type"] != "fedavg") return entry;
    mask(entry, 3);
    if (entry.contains("secure_aggregation") || !chance_.one_in(2)) return entry;
    const Json rule = any(R"(["alpha_fed", "average", "average_nan", "averaged_median", "bulyan", "centered_clipping",
                              "geometric_median", "krum", "median", "multi_krum", "trimmed_mean"])");
    entry["aggregator"] = {{"type", rule}};
    if (rule != "alpha_fed" && rule != "average" && rule != "average_nan") entry["aggregator"]["f"] = 0;
    if (chance_.one_in(3))
      entry.update(
          any(R"([{"aggregator": {"type": "average"}, "scaffold": true}, {"cohort": 2}, {"server_optimizer": {}}])"));
    return entry;
  }

  Json model_job() {
    Json job{{"name", "drawn"},
             {"seed", chance_.below(1000)},
             {"model", {{"type", "torch.mlp"}, {"layers", {2, classes_ ? 2 : 1}}}},
             {"data", {{"problem", classes_ ? "classification" : "regression"}, {"columns", columns()}}},
             {"server", {{"controllers", {controller()}}}},
             {"site", {{"executors", executors()}, {"task_result_filters", filters()}}}};
    if (!classes_) job["model"]["weights"] = "zeros.safetensors";
    if (job["seed"].get<int>() % 8 == 0) job["model"]["frozen"] = {"0.bias"};
    if (chance_.one_in(20))
      job["model"] = any(R"([{"type": "zeros", "values": 2}, {"file": "zeros.safetensors"}, {"from_site": "site-1"}])");
    if (!chance_.one_in(job["data"]["columns"][1] == "rare" ? 2 : 6))
      for (const std::string column : job["data"]["columns"]) job["data"]["statistics"][column] = {0, 1};
    if (hides_records_ && job["data"]["columns"] == Json{"a", "b"} && chance_.one_in(2)) {
      job["data"].erase("statistics");
      job["site"]["executors"].push_back(Json::parse(R"({"tasks": "statistics", "type": "statistics", "dataset": "d",
          "record_noise": {"epsilon": 1, "bounds": {"a": [-3, 3], "b": [-3, 3]}}})"));
    }
    Json& controllers = job["server"]["controllers"];
    if (chance_.one_in(6)) controllers.push_back(controller());
    if (controllers.size() > 1 && !controllers[1].contains("secure_aggregation") && chance_.one_in(2))
      controllers[1]["secure_aggregation"] = false;
    const Json first = controllers[0];
    job["sites"]["min"] = first.contains("secure_aggregation") ? first["secure_aggregation"]["threshold"].get<int>()
                          : first.contains("aggregator")       ? 3
                                                               : 1;
    if (chance_.one_in(2))
      job["compression"]["results"] =
          first.contains("secure_aggregation") || chance_.one_in(2)
              ? Json{{"type", "sparsify"}, {"keep", 0.5}, {"select", "random"}}
              : any(R"([{"type": "sparsify", "keep": 0.5}, {"type": "quantize"}, {"type": "cast"}])");
    return job;
  }

  /// Scorecards and baselines, of a model with two classes.
  Json scoring_job() {
    const Json asked{{"threshold", 0.4}, {"subgroups", {{"grade", {"1", "2", "3"}}}}};
    Json job = boosting_job();
    Json& controller = job["server"]["controllers"][0];
    if (!chance_.one_in(4)) {
      job.update(
          {{"model", {{"type", "torch.mlp"}, {"layers", {2, 2}}}},
           {"data", {{"columns", {"a", "b"}}, {"statistics", {{"a", {0, 1}}, {"b", {0, 1}}}}}},
           {"site",
            {{"executors", executors()}, {"task_result_filters", chance_.one_in(3) ? filters() : Json::array()}}}});
      controller = {{"type", "fedavg"}, {"rounds", 1}, {"max_failed_rounds", 1}};
      if (chance_.one_in(2)) {
        (controller = asked).update({{"type", "evaluate"}, {"max_failed_rounds", 1}});
        job["site"]["task_result_filters"] = Json::array();
        job["sites"]["min"] = 3;
        mask(controller, 2);
        return job;
      }
      job["site"]["executors"].push_back({{"tasks", "baseline*"}, {"type", "baseline"}, {"dataset", "d"}});
    }
    controller.update({{"evaluate", asked}, {"baselines", {"local"}}});
    controller["evaluate"]["test"] = Json::object();
    return job;
  }

  /// Gives the job one more round, and changes it and the sites' policies as far as the stage can.
  void go_on(Json& job, Stage& stage) {
    const auto set = [&](const std::string& path, const Json& value) {
      stage.overrides.push_back(path + "=" + value.dump());
    };
    Json& controllers = job["server"]["controllers"];
    if (Json& last = controllers.back(); last.contains("rounds"))
      set(fmt::format("server.controllers.{}.rounds", controllers.size() - 1),
          last["rounds"] = last["rounds"].get<int>() + 1);
    if (chance_.one_in(2)) {
      const Json changed = policy();
      for (Json& site : stage.sites) site["policy"] = changed;
    }
    if (!job.contains("model")) return;
    Json& site = job["site"];
    if (stage.begins == Stage::Begins::retuned) {
      for (std::size_t place = 0; place < site["executors"].size(); ++place)
        if (site["executors"][place]["type"] == "torch.trainer")
          for (const char* key : {"steps", "batch_size"})
            set(fmt::format("site.executors.{}.{}", place, key), site["executors"][place][key] = any("[1, 1, 4]"));
      return;
    }
    if (chance_.one_in(2)) {
      // What the trainer has left behind is now given to an executor that names no dataset.
      site["executors"] = {shift()};
      site["executors"][0]["tasks"] = {"train", "fit"};
      for (Json& one : controllers) one.erase("evaluate");
      for (Json& filter : site["task_result_filters"])
        if (!chance_.one_in(4)) filter["tasks"] = "other";
    } else if (chance_.one_in(2)) {
      site["task_result_filters"] = filters();
    }
    if (chance_.one_in(6)) controllers[0].erase("secure_aggregation");
    set("site", site);
    set("server", job["server"]);
  }

  Chance& chance_;
  const std::string data_;
  const bool classes_ = chance_.one_in(4);
  const bool hides_records_;
};

}  // namespace

DrawnStudy draw_study(Chance& chance, const std::string& data, bool hides_records) {
  return Drawer(chance, data, hides_records).study();
}

}  // namespace muster::test
