#include "commands/commands.hpp"
#include "output_file.hpp"
#include "report/report.hpp"

namespace muster::cli {
namespace {

struct ReportArguments {
  std::filesystem::path result;
  std::filesystem::path out = "report.html";
  std::filesystem::path parts;
  bool overwrite = false;
};

void run_report(const ReportArguments& arguments) {
  const Document report = report_of(arguments.result);
  const OutputGuard guard("report", {arguments.result / "summary.json", arguments.result / "job.yml"},
                          arguments.overwrite);
  const auto parts = arguments.parts.empty() ? std::map<std::string, std::string>() : report.files();
  guard.check(arguments.out);
  for (const auto& [name, contents] : parts) guard.check(arguments.parts / name);
  write_report(report, arguments.out);
  guard.mark(arguments.out);
  for (const auto& [name, contents] : parts) {
    write_file(arguments.parts / name, contents);
    guard.mark(arguments.parts / name);
  }
  fmt::print("{}\n", arguments.out.string());
}

}  // namespace

void add_report(CLI::App& app) {
  const auto [command, arguments] =
      add_command(app, "report", "Write a result folder's tables, figures and methods as one HTML file", run_report);
  command.add_option("result", arguments.result, "The result folder")->required()->type_name("DIR");
  command.add_option("--out", arguments.out, "The file (default: report.html)")->type_name("FILE");
  command
      .add_option("--parts", arguments.parts, "Also write each figure as SVG and each table as CSV into this folder")
      ->type_name("DIR");
  add_overwrite_option(command, arguments.overwrite);
}

}  // namespace muster::cli
