// How a supervisor fetches its job, and holds the signatures and the files against the site's policy.

#include <fmt/ranges.h>

#include <muster/text.hpp>

#include "client/channel.hpp"
#include "site/agent/kept_jobs.hpp"
#include "site/agent/supervisor.hpp"
#include "wire/routes.hpp"

namespace muster {
namespace {

/// A signature that does not hold is the site's own reason to refuse.
OpenedBundle holding(const std::function<OpenedBundle()>& verify) {
  try {
    return verify();
  } catch (const Error& error) {
    throw PolicyRefusal(error.what());
  }
}

std::string assignments_in(std::span<const std::string> overrides) {
  return fmt::format("{:.10000}", fmt::to_string(fmt::join(overrides, ", ")));
}

/// The job whose model this one says that it starts from. Empty if there is none.
std::string parent_of(const OpenedBundle& bundle, const std::filesystem::path& folder) {
  if (!bundle.origin.job.empty()) return bundle.origin.job;
  return load_job(folder, bundle.overrides).earlier_weights.value_or(EarlierWeights()).job;
}

/// Empty if job.yml cannot be read, which the worker then gives as its reason to refuse the job.
std::string name_of(const OpenedBundle& bundle, const std::filesystem::path& folder) {
  try {
    return load_job(folder, bundle.overrides).name;
  } catch (const InputError&) {
    return {};
  }
}

/// A server may keep a model's first weights to itself, but no other file that the submitter has signed.
void require_only_model_withheld(const OpenedBundle& bundle, const std::filesystem::path& folder) {
  if (bundle.withheld.empty()) return;
  const JobSpec job = load_job(folder, bundle.overrides);
  for (const std::string& path : bundle.withheld) {
    const auto names_it = [&](const Setting& option) {
      const auto named = std::filesystem::path(option.text).lexically_normal();
      // A folder, or an index, names the shards that lie there.
      const auto shards = (named.extension() == ".json" ? named.parent_path() : named) / "*.safetensors";
      return named == path || (!option.text.empty() && matches_any({shards}, path));
    };
    if (!job.model || job.server.data_filters.empty() || std::ranges::none_of(job.model->setting->items, names_it))
      throw PolicyRefusal(fmt::format("the server has left the file {} out of the job", path));
  }
}

}  // namespace

OpenedBundle Supervisor::fetch_job(const SiteConfig& config, std::optional<int> retunes,
                                   const std::filesystem::path& folder, const std::stop_token& stop) {
  proto::JobRequest request;
  request.set_job(job_);
  const FileSource source{*client_, route::bundle, request, stop};
  // How many of the job's signatures have been checked here, so that each retune is audited once.
  const std::filesystem::path checked = folder / "signatures";
  const int known = std::filesystem::exists(checked) ? std::stoi(read_text(checked)) : 0;
  OpenedBundle bundle;
  const auto fetch = [&] {
    auto sent = source.list<proto::Bundle>();
    if (retunes) keep_retunes(sent, *retunes);
    // The server has taken the job while its certificates were valid, and the job may have waited for long since.
    bundle = holding([&] { return verify_bundle(agent_.kit, sent, sent.retunes_size() + 1); });
    if (bundle.id != job_) throw PolicyRefusal(fmt::format("the server sent job {} in its place", bundle.id));
    signed_ = bundle;
    if (!agent_.simulated) {
      config.check_origin(bundle.signer, code_in(bundle.files));
      check_retunes(bundle, config.policy, known - 1);
    }
    audit_.workspace().require();
    const KeptJobs kept(agent_.workspace);
    if (const auto old = agent_.simulated ? "" : kept.admit(bundle); !old.empty())
      log_.warning("job {} had ended and runs again, as after a restore; its earlier result is now {}", job_,
                   old.string());
    // What a script has saved in the job's folder lasts as long as the job. Only signed plugins may be loaded.
    std::filesystem::remove_all(folder / "job" / "plugins");
    kept.cache().unpack(source, bundle.sent_files(), folder / "job");
  };
  for (Backoff backoff(log_, fetch_interval_);;) {
    try {
      fetch();
      break;
    } catch (const DigestMismatch& mismatch) {
      throw PolicyRefusal(mismatch.what());
    } catch (const NetworkError& error) {
      if (stop.stop_requested()) throw;
      backoff.failed(error.what(), stop);
    } catch (const Refusal& refusal) {
      // The job was paused, or the server restarted or is busy, and the next heartbeat settles whether it is still
      // ours.
      if (stop.stop_requested() || refusal.status == HttpStatus::server_error) throw;
      backoff.failed(refusal.what(), stop);
    }
  }
  require_only_model_withheld(bundle, folder / "job");
  if (bundle.retunes >= known && !agent_.simulated) write_file(checked, std::to_string(bundle.retunes + 1));
  Metadata details{
      {"job", job_},
      {"name", name_of(bundle, folder / "job")},
      {"org", bundle.signer.org},
      {"retunes", bundle.retunes},
      {"set", assignments_in(std::span(bundle.overrides).first(bundle.overrides.size() - bundle.retuned.size()))},
      {"code", code_in(bundle.files).digest}};
  if (const std::string parent = parent_of(bundle, folder / "job"); !parent.empty()) details["parent"] = parent;
  audit_.record(bundle.signer.name, "job", "received", details);
  return bundle;
}

void Supervisor::check_retunes(const OpenedBundle& bundle, const SitePolicy& policy, int known) const {
  for (int number = 0; const auto& [signer, assignments] : bundle.retuners) {
    const Metadata details{
        {"job", job_}, {"org", signer.org}, {"retune", ++number}, {"set", assignments_in(assignments)}};
    try {
      policy.check_signer(signer, "a retune's signer");
    } catch (const PolicyRefusal&) {
      audit_.record(signer.name, "retune", "refused", details);
      throw;
    }
    if (number > known) audit_.record(signer.name, "retune", "received", details);
  }
}

}  // namespace muster
