#include "server/results/result_folder.hpp"

#include <muster/text.hpp>

#include "core/base/file.hpp"
#include "core/base/formats.hpp"
#include "core/plugins/catalog.hpp"
#include "core/tensor/payload_codec.hpp"
#include "server/api/reports.hpp"
#include "server/jobs/loaded_job.hpp"
#include "server/results/model_files.hpp"
#include "server/results/participation.hpp"
#include "server/results/provenance.hpp"
#include "server/results/record_json.hpp"
#include "server/results/tensorboard.hpp"

namespace muster {
namespace {

/// Text becomes a number or a flag only if that is written the same, so that it reads back unchanged.
Json setting_json(const Setting& setting) {
  if (setting.form == Setting::Form::null) return nullptr;
  if (setting.form == Setting::Form::scalar) {
    const bool plain = setting.text.find_first_of("[{") == std::string::npos;
    const Json value = plain ? Json::parse(setting.text, nullptr, false) : Json();
    return (value.is_number() || value.is_boolean()) && value.dump() == setting.text ? value : Json(setting.text);
  }
  Json json = setting.form == Setting::Form::map ? Json::object() : Json::array();
  for (const Setting& item : setting.items)
    (json.is_object() ? json[item.key] : json.emplace_back()) = setting_json(item);
  return json;
}

/// The group whose best model stands for the job. Empty if the last model does.
std::string preferred_best(const proto::Checkpoint& checkpoint) {
  return checkpoint.preferred_over() == checkpoint.model().sha256() ? checkpoint.preferred_best() : "";
}

/// What `muster predict` needs beside the weights, if the job's model has an architecture.
void add_inference(FileSet& files, const JobSpec& spec, const proto::Checkpoint& checkpoint) {
  if (!spec.model) return;
  // A job must download with no plugin and no heavy module loaded, and their models have an architecture.
  const Catalog built_in;
  const ComponentType* type = built_in.find_loaded(ComponentKind::model, spec.model->type());
  if (type != nullptr && type->traits.only_tensors) return;
  Json model = setting_json(*spec.model->setting);
  model.erase("weights");
  if (const Setting* file = spec.model->setting->find("file"))
    files.add(file->text, file_bytes(path_inside(spec.folder, file->text)));
  const Setting* data = spec.root->find("data");
  Json inference{{"format", inference_format},
                 {"model", model},
                 {"data", data != nullptr ? setting_json(*data) : Json::object()},
                 {"statistics", metadata_json(decode_head(checkpoint.model_head()).meta)}};
  if (const std::string group = preferred_best(checkpoint); !group.empty()) inference["use_best"] = group;
  if (checkpoint.local_layers()) inference["local_layers"] = true;
  if (spec.terms.task_data) inference["compression"] = setting_json(*spec.root->find("compression")->find("task_data"));
  files.add("inference.json", Bytes::copy_of(dump(inference, 2) + "\n"));
}

/// One group's metrics in each committed round: pooled, and then each site's own.
class History {
 public:
  void add(std::int64_t round, const std::string& site, std::int64_t samples, const proto::MetricGroup& group) {
    rows_.emplace_back(fmt::format("{},{},{}", round, csv_cell(site), samples > 0 ? std::to_string(samples) : ""),
                       &group);
    for (const auto& metric : group.metrics()) names_.insert(metric.name());
  }

  std::string csv() const {
    std::string text = "round,site,samples";
    for (const std::string& name : names_) text += "," + csv_cell(name);
    for (const auto& [start, group] : rows_) {
      text += "\n" + start;
      const Metrics metrics = decode_group(*group);
      for (const std::string& name : names_) text += metrics.contains(name) ? "," + csv_cell(metrics.at(name)) : ",";
    }
    return text + "\n";
  }

 private:
  std::set<std::string> names_;
  std::vector<std::pair<std::string, const proto::MetricGroup*>> rows_;
};

/// rounds.jsonl and history/, in the folder `prefix`.
void add_rounds(FileSet& files, const std::string& prefix, const std::vector<proto::RoundRecord>& attempts) {
  std::string lines;
  for (const proto::RoundRecord& attempt : attempts) lines += dump(attempt_json(attempt)) + "\n";
  files.add(prefix + "rounds.jsonl", Bytes::copy_of(lines));
  std::map<std::string, History> histories;
  for (const proto::RoundRecord& attempt : attempts) {
    if (!attempt.ok()) continue;
    std::map<std::string, std::int64_t> totals;
    for (const auto& site : attempt.sites())
      for (const auto& group : site.metrics())
        totals[group.name()] += std::min(group.samples(), std::int64_t{1} << 40U);
    for (const auto& group : attempt.metrics())
      histories[group.name()].add(attempt.sequence(), group.averaged() ? "(averaged)" : "(pooled)",
                                  totals[group.name()], group);
    for (const auto& site : attempt.sites())
      for (const auto& group : site.metrics())
        histories[group.name()].add(attempt.sequence(), site.name(), group.samples(), group);
  }
  for (const auto& [group, history] : histories)
    files.add(fmt::format("{}history/{}.csv", prefix, group), Bytes::copy_of(history.csv()));
}

void add_edges(FileSet& files, const std::vector<proto::RoundRecord>& attempts, const proto::Checkpoint& last) {
  for (const auto& [name, kept] : last.edges()) {
    std::vector<proto::RoundRecord> own;
    for (const proto::RoundRecord& attempt : attempts)
      for (const proto::EdgeRecord& edge : attempt.edges())
        if (attempt.ok() && edge.name() == name) own.insert(own.end(), edge.attempts().begin(), edge.attempts().end());
    const std::string prefix = fmt::format("edges/{}/", name);
    add_rounds(files, prefix, own);
    files.add(prefix + "summary.json",
              Bytes::copy_of(dump({{"format", result_format}, {"best", best_json(kept.best())}}, 2) + "\n"));
  }
}

Json summary_of(const JobView& job, const proto::Checkpoint& last, const std::vector<std::string>& damage) {
  std::vector<std::string> warnings = warnings_of(last);
  warnings.insert(warnings.end(), damage.begin(), damage.end());
  return {{"format", result_format},
          {"id", job.record.id()},
          {"name", job.record.name()},
          {"state", state_name(job.record.state())},
          {"reason", job.record.reason()},
          {"rounds", last.sequence()},
          {"metrics", metrics_json(last.metrics())},
          {"averaged", averaged_json(last.metrics())},
          {"best", best_json(last.best())},
          {"warnings", warnings}};
}

JobSpec spec_of(const JobView& job) { return parse_job(job.record.resolved(), job.archive->job_folder(), {}); }

}  // namespace

FileSet result_folder(const JobView& job, std::optional<std::int64_t> round) {
  JobArchive::Snapshot snapshot = job.archive->snapshot(round);
  if (snapshot.checkpoint) complete_model_folder(snapshot, spec_of(job));
  const proto::Checkpoint last = snapshot.checkpoint.value_or(proto::Checkpoint());
  FileSet files;
  for (const auto& [path, blob] : snapshot.files) files.add(path, blob.bytes, blob.sha256);
  if (snapshot.checkpoint) add_inference(files, spec_of(job), last);

  const std::vector<proto::RoundRecord> attempts = job.archive->attempts(0, snapshot.attempts);
  add_rounds(files, "", attempts);
  add_edges(files, attempts, last);
  add_tensorboard(files, attempts, job.archive->points_folder());
  Json summary = summary_of(job, last, snapshot.damage);
  if (const std::string group = preferred_best(last); !group.empty()) summary["use_best"] = group;
  if (round) summary["chosen_round"] = *round;
  for (const auto& [controller, sites] : std::map<int, int>(last.masked_cohorts().begin(), last.masked_cohorts().end()))
    summary["masked_cohorts"][std::to_string(controller)] = sites;
  if (last.number_marks()) summary["number_marks"] = true;
  summary.update({{"version", MUSTER_VERSION}, {"digest", read_bundle(bundle_of(job.record)).digest}});
  add_participation(summary, attempts, last);
  add_provenance(summary, job.record, last);
  files.add("summary.json", Bytes::copy_of(dump(summary, 2) + "\n"));
  if (const Json spent = privacy_json(job); !spent.empty())
    files.add("privacy.json", Bytes::copy_of(dump({{"format", result_format}, {"sites", spent}}, 2) + "\n"));
  files.add("job.yml", Bytes::copy_of(job.record.resolved()));
  if (std::filesystem::exists(job.archive->log_folder()))
    for (const auto& entry : std::filesystem::recursive_directory_iterator(job.archive->log_folder()))
      if (entry.is_regular_file())
        files.add(entry.path().lexically_relative(job.archive->folder()), unopened_file_bytes(entry.path()));
  files.add_digests();
  return files;
}

FileOffer share_result(const JobView& job, const std::string& site, const std::string& participant) {
  proto::SharedResult reply;
  reply.set_pending(!is_final(job.record.state()));
  const proto::Checkpoint last = job.archive->latest().value_or(proto::Checkpoint());
  if (job.record.state() != proto::JobRecord::COMPLETED ||
      std::ranges::count(last.members(), site, &proto::Checkpoint::Member::site) == 0 || !spec_of(job).share_result)
    return {reply.SerializeAsString()};

  FileSet files;
  JobArchive::Snapshot snapshot = job.archive->snapshot(last.sequence());
  const std::vector<std::string> settings = complete_model_folder(snapshot, spec_of(job));
  for (const auto& [path, blob] : snapshot.files)
    if (std::ranges::count(settings, path) > 0 ||
        matches_any({"model.*", "inference.json", personal_path(participant), best_path("*", participant)}, path) ||
        (matches_any({best_path("*")}, path) && !matches_any({"best/*/*"}, path)))
      files.add(path, blob.bytes, blob.sha256);
  add_inference(files, spec_of(job), last);
  auto& states = *reply.mutable_states();
  states["model.safetensors"] = states[adapter_file] = state_of(last.members(), site);
  states[personal_path(participant)] = state_of(last.members(), site);
  for (const auto& best : last.best())
    for (const std::string& path : {best_path(best.group().name()), best_path(best.group().name(), participant)})
      states[path] = state_of(best.members(), site);
  if (const auto datasets = spec_of(job).datasets_at(site); !datasets.empty()) reply.set_dataset(*datasets.begin());
  files.add_digests();
  *reply.mutable_files() = files.list;
  return {reply.SerializeAsString(), std::move(files)};
}

}  // namespace muster
