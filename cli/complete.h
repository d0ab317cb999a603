// Shell completion. The scripts in completion/ ask `octavo complete`.
#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

namespace octavo {

// What the last of `words` could become: a command, a flag, a flag's choice, or a key of --set.
// Nothing where a file's name or free text belongs.
std::vector<std::string> Completions(const CLI::App& app, const std::vector<std::string>& words);

}  // namespace octavo
