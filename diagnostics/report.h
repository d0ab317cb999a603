// A diagnosis for people and for programs.
#pragma once

#include <string>
#include <vector>

#include "diagnostics/debugger.h"
#include "formats/json.h"

namespace octavo {

Json ToJson(const Diagnosis& diagnosis);

// These are the parts that the text and the page have in common.
// The two models' scores, and whether the difference matters.
std::vector<std::string> Verdict(const Diagnosis& diagnosis);
// With a heading.
std::vector<std::vector<std::string>> RankingRows(const Diagnosis& diagnosis);
// As they are typed in a shell.
std::string AdviceFlags(const std::vector<std::string>& advice);
// What each remedy has gained, a line each.
std::vector<std::string> RemedyLines(const Diagnosis& diagnosis);

std::string DiagnosisText(const Diagnosis& diagnosis);

}  // namespace octavo
