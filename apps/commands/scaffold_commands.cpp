// Commands that start a user's folder from one that is installed with Muster.

#include <regex>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "commands/commands.hpp"
#include "core/base/file.hpp"
#include "core/plugins/catalog.hpp"
#include "terminal/table.hpp"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;

struct ScaffoldArguments {
  fs::path folder;
  std::string example;
};

/// The copies are the user's to edit, even where the installation is read-only.
void copy_folder(const fs::path& from, const fs::path& to, const std::function<Blob(const fs::path&)>& read) {
  require_empty_folder(to);
  for (const auto& entry : fs::recursive_directory_iterator(from))
    // pip compiles the examples' scripts as it installs a wheel.
    if (entry.is_regular_file() && entry.path().extension() != ".pyc")
      write_file(to / entry.path().lexically_relative(from), read(entry.path()));
}

/// The folder's name, as a name that suits a CMake target, a library and a prefix of types.
std::string plugin_name(const fs::path& folder) {
  std::string name = (fs::absolute(folder) / "").lexically_normal().parent_path().filename();
  std::ranges::replace_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  const bool reserved =
      matches_any({"", "[0-9_]*", "all", "clean", "help", "install", "test", "package", "muster*", "torch"}, name);
  return reserved ? "my_" + name : name;
}

void new_job(const ScaffoldArguments& arguments) {
  std::vector<std::string> examples;
  for (const auto& entry : fs::directory_iterator(shared_folder() / "jobs"))
    examples.push_back(entry.path().filename());
  std::ranges::sort(examples);
  if (!std::ranges::binary_search(examples, arguments.example))
    throw InputError(
        fmt::format("there is no example \"{}\"{}", arguments.example, suggest(arguments.example, examples)));
  copy_folder(shared_folder() / "jobs" / arguments.example, arguments.folder, file_bytes);
  fmt::print("{}\n", (arguments.folder / "job.yml").string());
}

void new_plugin(const ScaffoldArguments& arguments) {
  copy_folder(shared_folder() / "plugin-template", arguments.folder,
              [name = plugin_name(arguments.folder)](const fs::path& file) {
                return std::regex_replace(read_text(file), std::regex("acme"), name);
              });
  fmt::print(
      "Build, test and run it with:\n\n"
      "  cd {}\n"
      "  cmake -B build -DCMAKE_PREFIX_PATH={}\n"
      "  cmake --build build\n"
      "  ctest --test-dir build\n"
      "  muster simulate job --sites 2 --out result\n",
      shell_word(arguments.folder), shell_word(install_prefix()));
}

}  // namespace

void add_job_new(CLI::App& job) {
  const auto [command, arguments] = add_command(job, "new", "Start a job folder from an example", new_job);
  command.add_option("folder", arguments.folder, "The folder to make")->required()->type_name("DIR");
  command.add_option("--from", arguments.example, "An example, such as fashion-mnist or hello")
      ->required()
      ->type_name("EXAMPLE");
}

void add_plugin(CLI::App& app) {
  const auto [command, arguments] =
      add_command(add_group(app, "plugin", "Write your own components"), "new",
                  "Start a project with an executor, a filter, a job and a test", new_plugin);
  command.add_option("folder", arguments.folder, "The folder to make")->required()->type_name("DIR");
}

}  // namespace muster::cli
