// A shell asks the program itself, by `muster complete-word`, so that its script never goes out of date.

#include <map>

#include <fmt/format.h>

#include "commands/commands.hpp"

namespace muster::cli {
namespace {

const std::map<std::string, std::string_view>& scripts() {
  static const std::map<std::string, std::string_view> by_shell{{"bash", R"sh(_muster() {
  mapfile -t COMPREPLY < <("${COMP_WORDS[0]}" complete-word -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _muster muster
)sh"},
                                                                {"zsh", R"sh(_muster() {
  local -a found=(${(f)"$($words[1] complete-word -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
compdef _muster muster
)sh"},
                                                                {"fish", R"sh(function __muster_words
  set -l typed (commandline -ct)
  muster complete-word -- (commandline -opc)[2..] "$typed" 2>/dev/null
end
complete -c muster -n '__muster_words | string length -q' -f -a '(__muster_words)'
)sh"}};
  return by_shell;
}

/// The commands or flags that the last of `words` may become. With none, the shell offers files.
void complete(const CLI::App* command, const std::vector<std::string>& words) {
  const std::string typed = words.empty() ? "" : words.back();
  for (std::size_t i = 0; i + 1 < words.size(); ++i)
    for (const CLI::App* below : command->get_subcommands({}))
      if (below->get_name() == words[i]) command = below;
  std::vector<std::string> names;
  for (const CLI::App* below : command->get_subcommands({}))
    if (!below->get_group().empty()) names.push_back(below->get_name());
  for (const CLI::Option* option : command->get_options())
    if (typed.starts_with('-') && !option->get_lnames().empty()) names.push_back("--" + option->get_lnames().front());
  for (const std::string& name : names)
    if (name.starts_with(typed)) fmt::print("{}\n", name);
}

void print_script(const std::string& shell) { fmt::print("{}", scripts().at(shell)); }

}  // namespace

void add_completion(CLI::App& app) {
  const auto [command, shell] =
      add_command(app, "completion", "Print a script that completes commands in your shell", print_script);
  command.add_option("shell", shell, "The shell")->required()->check(CLI::IsMember({"bash", "zsh", "fish"}));
  const auto words = std::make_shared<std::vector<std::string>>();
  app.add_subcommand("complete-word")
      ->group("")
      ->callback([&app, words] { complete(&app, *words); })
      ->add_option("words", *words);
}

}  // namespace muster::cli
