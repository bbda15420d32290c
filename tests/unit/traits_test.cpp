#include "core/job/job_check.hpp"
#include "core/job/job_traits.hpp"
#include "core/job/retune.hpp"
#include "core/plugins/catalog.hpp"
#include "support/check.hpp"

namespace muster::test {
namespace {

JobSpec job_with(const Names& overrides) {
  return parse_job(R"(name: j
model: {type: zeros, values: 1}
server: {controllers: [{type: fedavg, rounds: 1}]}
site: {executors: [{tasks: "*", type: acme.any, dataset: rows}]}
)",
                   "/nowhere", overrides);
}

}  // namespace

TEST_CASE("a helper's task goes to the helper, whichever patterns come before it") {
  Catalog catalog;
  const auto taker = [&](Names overrides) {
    overrides.emplace_back("data={columns: [x]}");
    JobSpec job = job_with(overrides);
    add_traits(job, catalog);
    CHECK(job.executor_of("train", "a")->type() == "acme.any");
    return job.executor_of("statistics", "a")->type() + " on " + job.dataset_of("statistics", "a");
  };
  CHECK(taker({}) == "statistics on rows");
  CHECK(taker({"site.executors.1={tasks: statistics, type: acme.own, dataset: other}"}) == "acme.own on other");
  // A site cannot build this controller, and must add the helper all the same.
  CHECK(taker({"server.controllers.0.aggregator={type: acme.rule}"}) == "statistics on rows");
}

TEST_CASE("a model's first key names its type only if there is such a type") {
  Catalog catalog;
  const auto check = [&](const std::string& model) {
    JobSpec job = job_with({"model=" + model});
    check_job(job, catalog, false);
    return job.sites.required;
  };
  CHECK(check("{from_site: a}") == Names{"a"});
  CHECK_FAILS(check("{values: 4}"), "the model needs a \"type\"");
  CHECK_FAILS(check("{typ: zeros}"), "did you mean \"type\"?");
}

TEST_CASE("null takes back an option that a retune could have added, and hides no misspelling") {
  Catalog catalog;
  const auto check = [&](const std::string& change) {
    JobSpec job = job_with({"site.executors.0={tasks: train, type: shift}", "site.executors.0." + change});
    check_job(job, catalog, false);
  };
  CHECK_NOTHROW(check("epochs=null"));
  CHECK_NOTHROW(check("optimizer.lr=null"));
  CHECK_FAILS(check("epochs=2"), "unknown option");
  CHECK_FAILS(check("dleay="), "did you mean \"delay\"?");
}

TEST_CASE("a retune sets only what is retunable, by the word of a component on this machine") {
  Catalog catalog;
  const auto check = [&](const std::string& change, IfUnknown unknown) {
    check_retunable(job_with({change}), catalog, Names{change}, unknown);
  };
  CHECK_NOTHROW(check("site.executors.0.epochs=2", IfUnknown::refuse));
  CHECK_NOTHROW(check("site.executors.0.depth=2", IfUnknown::accept));
  CHECK_FAILS(check("site.executors.0.depth=2", IfUnknown::refuse), "the server does not have the plugin of acme.any");
  CHECK_FAILS(check("server.controllers.0.scaffold=true", IfUnknown::accept),
              "of fedavg, it can set only cohort, grace");
  for (const char* change : {"site.executors.0.dataset=other", "site.executors.0.tasks.0=x", "site.executors.0.sites=a",
                             "server.controllers.0.secure_aggregation.threshold=2", "server.controllers.0.type=cyclic",
                             "site.executors.0=null", "seed=1", "site.executors.0.epochs={a: 1}"})
    CHECK_FAILS(check_retune_form(change), "a retune cannot set");
}

}  // namespace muster::test
