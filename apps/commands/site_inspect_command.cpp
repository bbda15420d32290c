#include <muster/text.hpp>

#include "admin.hpp"
#include "client/file_cache.hpp"
#include "commands/commands.hpp"
#include "steward/job_review.hpp"
#include "steward/site_preview.hpp"
#include "terminal/table.hpp"
#include "wire/keyring.hpp"
#include "wire/routes.hpp"

namespace muster::cli {
namespace {

struct SiteInspectArguments {
  StartArguments site;
  std::string id;
  std::filesystem::path out;
};

std::string verdict_of(const JobReview& review) {
  if (!review.obstacle.empty()) return "refuses it: " + review.obstacle;
  return fmt::format(
      "finds nothing to refuse in its files; each task and result is checked again as it runs{}",
      review.has_plugins
          ? ". Its own plugins were not loaded, so what they read is not known; `muster site check --job` loads them"
          : "");
}

/// None of the job's code is loaded or run. The site's own components are built, to ask for their traits.
void run_site_inspect(const SiteInspectArguments& arguments) {
  const Kit kit = Kit::load(arguments.site.kit);
  kit.require(kit.identity.role == Role::site, "a site's");
  kit.keyring->revocations().keep_in(arguments.site.workspace_folder());
  require_empty_folder(arguments.out);
  Client client(kit);
  const FileSource source{client, route::inspect, Admin::request(arguments.id)};
  // The server has taken the job while its certificates were valid.
  const auto sent = source.list<proto::Bundle>();
  const OpenedBundle bundle = verify_bundle(kit, sent, sent.retunes_size() + 1);
  if (bundle.id != arguments.id) throw Error(fmt::format("the server sent job {} in its place", bundle.id));
  mark_as_inspected(arguments.out);
  FileCache(TemporaryFolder(arguments.out).path()).unpack(source, bundle.sent_files(), arguments.out);
  std::vector<Row> rows{{"files", fmt::format("{} in {}, each as it was signed", bundle.sent_files().files_size(),
                                              arguments.out.string())},
                        {"signed by", fmt::format("{} ({}{}{})", bundle.signer.name, to_string(bundle.signer.role),
                                                  bundle.signer.org.empty() ? "" : " of ", bundle.signer.org)}};
  for (const std::string& path : bundle.withheld) rows.push_back({"stays at the server", path});
  for (const std::string& assignment :
       std::span(bundle.overrides).first(bundle.overrides.size() - bundle.retuned.size()))
    rows.push_back({"--set", assignment});
  for (const auto& [signer, assignments] : bundle.retuners)
    for (const std::string& assignment : assignments) rows.push_back({"retune by " + signer.name, assignment});
  const JobCode code = code_in(bundle.files);
  for (const std::string& file : code.files) rows.push_back({"code", file});
  for (const PluginFile& plugin : plugins_of_job(arguments.out)) rows.push_back({"plugin", describe(plugin.build)});
  rows.push_back({"code's digest", code.files.empty() ? "it carries no code" : code.digest});
  const JobReview review =
      review_job(SiteConfig::load(arguments.site.config_file("site.yml")), bundle, arguments.out, kit.identity.name);
  rows.push_back({"site.yml", verdict_of(review)});
  print_table(rows);
  if (!review.releases.empty()) print_releases(kit.identity.name, review.releases);
}

}  // namespace

void add_site_inspect(CLI::App& site) {
  const auto [command, arguments] =
      add_command(site, "inspect", "Fetch a job's files to read before approving it", run_site_inspect);
  command.add_option("id", arguments.id, "The job's id")->required();
  arguments.site.add_to(command, "site.yml");
  command.add_option("--out", arguments.out, "An empty folder")->required()->type_name("DIR");
}

}  // namespace muster::cli
