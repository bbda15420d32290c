#include "site/release/release_plan.hpp"

#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <muster/privacy.hpp>
#include <muster/text.hpp>

#include "site/release/privacy_guard.hpp"

namespace muster {
namespace {

class Plan {
 public:
  Plan(const SitePolicy& policy, const JobSpec& job, const ComponentHost& host, const std::string& site)
      : policy_(policy), job_(job), host_(host), site_(site), guard_(policy, job, host, site) {
    policy.check_job(job, site);
    guard_.check_job();
  }

  std::vector<std::string> sentences() const {
    const std::vector<std::string> datasets = guard_.datasets();
    std::vector<std::string> all{datasets.empty()
                                     ? "The job names none of the site's datasets."
                                     : fmt::format("The job reads the dataset{} {}.", datasets.size() == 1 ? "" : "s",
                                                   list_names(datasets, 100))};
    if (policy_.only_scores)
      all.emplace_back("The site is external: it only scores models, and refuses the tasks that train one.");
    for (const auto& [helper, asked_of] : job_.terms.helpers)
      if ((asked_of.empty() || asked_of == site_) && host_.executor(helper.name) != nullptr && !policy_.only_scores)
        all.push_back(of_helper(helper));
    add_controllers(all);
    add_side_channels(all);
    return all;
  }

 private:
  bool hides_records(const std::string& task) const { return guard_.cover(task) == ProtectsRecords::Cover::noise; }

  std::string of_helper(const HelperTask& helper) const {
    guard_.check_release(helper.name, guard_.expected({helper.name}).value_or(ReleaseKind::summary));
    // What follows a semicolon is advice to the job's author.
    return fmt::format(
        "Before round 1, the task \"{}\" answers with {}, {}.", helper.name,
        helper.sends.substr(0, helper.sends.find(';')),
        hides_records(helper.name) ? "with noise that hides each record" : "with neither noise nor masks");
  }

  /// Tasks that send the same share a sentence, also where they are of several controllers.
  void add_controllers(std::vector<std::string>& all) const {
    std::map<std::string, std::vector<std::string>> senders;
    std::vector<std::string> texts;
    for (int controller = 0; controller < std::ssize(job_.terms.controllers); ++controller) {
      const JobTerms::ControllerTerms& terms = job_.terms.controllers[controller];
      if (!terms.tasks_are_known())
        all.push_back(fmt::format("It is not known here which tasks {} hands out. Each result is checked as it leaves.",
                                  terms.type));
      std::map<std::string, std::vector<std::string>> tasks_by_text;
      for (const auto& [task, asked] : terms.tasks)
        if (host_.executor(task) != nullptr && !guard_.is_barred({task, controller}))
          tasks_by_text[of_task({task, controller})].push_back(fmt::format("\"{}\"", task));
      for (const auto& [text, tasks] : tasks_by_text) {
        if (!senders.contains(text)) texts.push_back(text);
        const std::string sender =
            fmt::format("the task{} {} of {}", tasks.size() == 1 ? "" : "s", list_names(tasks, 100), terms.type);
        if (std::ranges::count(senders[text], sender) == 0) senders[text].push_back(sender);
      }
    }
    for (const std::string& text : texts)
      all.push_back(fmt::format("For {}, {}", fmt::join(senders.at(text), ", and "), text));
  }

  std::string of_task(const TaskInfo& task) const {
    const auto kind = guard_.expected(task);
    if (!kind) return "the site sends a result that no component describes. It is checked as it leaves.";
    if (const std::string shown = host_.executor(task.name)->discloses(task.name); kind == ReleaseKind::evaluation)
      return of_evaluation(task.name) + (shown.empty() || guard_.keeps_metrics(task.name) ? "" : " " + shown);
    if (guard_.keeps_own_figures(task))
      return fmt::format("the site sends nothing: it sits the task out, since it shares no {} of its own.",
                         kind == ReleaseKind::own_model ? "model" : "estimates");
    std::string text =
        fmt::format("the site sends {} and its count of rows{}.",
                    is_model(*kind) && kind != ReleaseKind::own_model ? "an update of the model" : describe(*kind),
                    has_metrics(task.name) && kind != ReleaseKind::sum ? ", with any metrics" : "");
    if (const std::string shown = host_.executor(task.name)->discloses(task.name); !shown.empty()) text += " " + shown;
    const PrivacyGuard::Chain chain = guard_.filters(FilterPoint::result_leaving_site, task.name, kind);
    std::vector<std::string> filters;
    for (const auto& [entry, filter] : chain)
      filters.push_back(entry->type() + (entry->imposed ? " (the site's own)" : " (the job's)"));
    if (!filters.empty()) text += fmt::format(" It goes through {}.", fmt::join(filters, ", then "));
    return text + of_record_noise(task.name) + of_noise(chain, task) + of_masks(*kind, task);
  }

  bool has_metrics(const std::string& task) const {
    return policy_.share_metrics && !guard_.demand().by_record && !hides_records(task);
  }

  bool trusts_code(const std::string& task) const {
    return guard_.cover(task) == ProtectsRecords::Cover::reported && guard_.demand().by_record;
  }

  std::string of_record_noise(const std::string& task) const {
    if (trusts_code(task))
      return " It leaves only with noise that hides each record. The job's code may add that noise and report it, and "
             "the site cannot check that: it trusts the code that it approves.";
    return hides_records(task) ? " It has noise that hides each record, which the site's ledger charges." : "";
  }

  std::string of_evaluation(const std::string& task) const {
    if (!policy_.share_metrics) return "the site sends nothing: it sits the task out, since it shares no metrics.";
    if (guard_.keeps_metrics(task))
      return "the site sends nothing: it sits the task out, since its budget does not cover metrics without noise.";
    if (hides_records(task))
      return "the site sends its count of rows, and counts of the model's hits and misses." + of_record_noise(task);
    const std::string text =
        "the site sends the model's metrics on its data and its count of rows, with neither noise nor masks.";
    if (guard_.demand().any()) return text + " The counts by class and the histograms of scores stay at the site.";
    return text + fmt::format(
                      " For classes, it can add counts by class, and histograms of scores for all rows and for any "
                      "subgroups{}.",
                      policy_.min_count > 1 ? fmt::format(", with at least {} rows in each bin", policy_.min_count)
                                            : ", which can show single rows");
  }

  std::string of_noise(const PrivacyGuard::Chain& chain, const TaskInfo& task) const {
    const ComponentHost::Built* filter = PrivacyGuard::noise_in(chain);
    if (filter == nullptr) return of_record_noise(task.name).empty() ? " No noise is added." : "";
    const GaussianNoise noise = *static_cast<const Filter*>(filter->component)->noise();
    std::string text = fmt::format(" Noise makes each such release private at epsilon {:.4g} and delta {:g}",
                                   gaussian_epsilon(noise.mu, noise.delta), noise.delta);
    const std::int64_t times = std::max<std::int64_t>(job_.terms.controllers[task.controller].times(task.name), 1);
    const auto total = [&](double delta, bool by_record = false) {
      return gaussian_epsilon((by_record ? 2 : 1) * noise.mu * std::sqrt(times), delta);
    };
    if (times > 1)
      text += fmt::format(", and one in each of the {} rounds at epsilon {:.4g} in all", times, total(noise.delta));
    for (const std::string& dataset : guard_.datasets())
      if (const auto budget = policy_.privacy_budget.find(dataset); budget != policy_.privacy_budget.end())
        text +=
            fmt::format(". It is charged to the budget of {}, which is epsilon {:g} for all jobs together{}", dataset,
                        budget->second.epsilon,
                        total(budget->second.delta, budget->second.by_record) > budget->second.epsilon * budget_margin
                            ? ", so the site would leave the job before its end"
                            : "");
    return text + (has_metrics(task.name) ? ". The count and the metrics get no noise." : ". The count gets no noise.");
  }

  std::string of_masks(ReleaseKind kind, const TaskInfo& task) const {
    const int controller = task.controller;
    const auto secure = job_.terms.secure_for(controller);
    if (!secure || kind == ReleaseKind::summary || (secure->pairwise && kind == ReleaseKind::own_model))
      return " It is not masked, so the server sees it as it is.";
    if (const auto& tasks = job_.terms.controllers[controller].tasks;
        tasks.contains(task.name) && tasks.at(task.name).by_site == BySite::always)
      return " The result has figures by site, so masks do not hide this site's part.";
    const std::size_t least = std::max(secure->threshold, guard_.peers().least(controller));
    if (least < 2)
      return " Under masks, the server sees only a sum over all of the job's sites. But its sites.min lets this be the "
             "only one, and then nothing is masked.";
    std::string text = fmt::format(" Under masks, the server sees only a sum over at least {} sites", least);
    if (const auto& demand = policy_.require_secure_aggregation) {
      text += " that all do the same work";
      if (demand->peers != std::vector<std::string>{"*"})
        text += fmt::format(", of which at least {} are this site or among {}", guard_.peers().least(controller),
                            list_names(demand->peers, 100));
    }
    return text + ".";
  }

  void add_side_channels(std::vector<std::string>& all) const {
    const bool runs_scripts = std::ranges::any_of(job_.site.actors, [this](const ComponentEntry& executor) {
      const ComponentType* type = host_.catalog().find_loaded(executor.kind, executor.type());
      return type != nullptr && type->traits.reads_own_files && matches_any(executor.sites, site_);
    });
    all.push_back(
        policy_.min_count == 1
            ? "A result can come from a single row, since min_count is 1."
            : fmt::format(
                  "The site sits out any task whose result would come from fewer than {} rows in all{}.",
                  policy_.min_count,
                  runs_scripts ? ", but it cannot count a script's rows, so a script's result can come from one" : ""));
    if (!guard_.sharing().share_points)
      all.emplace_back("No points of training curves leave, and no notes that components attach to results.");
    else
      all.emplace_back(policy_.share_metrics
                           ? "Points of training curves leave, and so do notes that components attach to results. "
                             "Neither gets noise or masks."
                           : "No points of training curves leave. Notes that components attach to results do.");
    all.emplace_back(guard_.sharing().share_logs ? "What components and scripts write to the job's log leaves."
                                                 : "The job's log stays at the site.");
    constexpr std::array errors{"If a task fails, its cause leaves, without any cell or file name of a dataset.",
                                "If a task fails, the server learns only that it has.",
                                "If a task fails, its whole message leaves, which can quote a cell or a file's name."};
    all.emplace_back(errors.at(static_cast<std::size_t>(policy_.share_errors)));
    all.push_back(fmt::format(
        "The server always learns the site's load, free memory, devices and min_count, how far and how long its tasks "
        "run, {}whether a number marks missing cells, and that a split's rows have changed, if they do.",
        guard_.demand().by_record ? "" : "the sum of any weights of its rows, "));
  }

  const SitePolicy& policy_;
  const JobSpec& job_;
  const ComponentHost& host_;
  const std::string& site_;
  const PrivacyGuard guard_;
};

}  // namespace

std::vector<std::string> describe_releases(const SitePolicy& policy, const JobSpec& job, const ComponentHost& host,
                                           const std::string& site) {
  return Plan(policy, job, host, site).sentences();
}

}  // namespace muster
