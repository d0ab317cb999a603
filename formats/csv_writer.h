#pragma once

#include <string>
#include <vector>

namespace octavo {

// One line of a CSV file. A cell that a spreadsheet would take for a formula gets an apostrophe
// before it.
std::string CsvLine(const std::vector<std::string>& cells);

}  // namespace octavo
