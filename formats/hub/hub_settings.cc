#include "formats/hub/hub_settings.h"

#include <cstdlib>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace octavo {
namespace {

std::string VariableOr(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

Path PathVariableOr(const char* name, const Path& otherwise) {
  const std::string path = VariableOr(name, otherwise);
  return Absolute(path.starts_with("~/") ? VariableOr("HOME", "") + path.substr(1) : path);
}

bool IsSwitchedOn(const char* name) {
  static const std::set<std::string> kOn = {"1", "on", "true", "yes"};
  return kOn.contains(absl::AsciiStrToLower(VariableOr(name, "")));
}

double TimeoutIn(const char* name) {
  constexpr double kUsualSeconds = 10;
  double seconds = 0;
  return absl::SimpleAtod(VariableOr(name, ""), &seconds) && seconds > 0 ? seconds : kUsualSeconds;
}

std::string TokenOf(const Path& home) {
  if (IsSwitchedOn("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "";
  const std::string stored =
      ReadFile(PathVariableOr("HF_TOKEN_PATH", home / "token"), 1 << 16).value_or("");
  return std::string(absl::StripAsciiWhitespace(VariableOr("HF_TOKEN", stored)));
}

}  // namespace

HubSettings HubSettings::FromEnvironment() {
  const Path home =
      PathVariableOr("HF_HOME", PathVariableOr("XDG_CACHE_HOME", "~/.cache") / "huggingface");
  const std::string endpoint = VariableOr("HF_ENDPOINT", "https://huggingface.co");
  return {.cache =
              PathVariableOr("HF_HUB_CACHE", PathVariableOr("HUGGINGFACE_HUB_CACHE", home / "hub")),
          .endpoint = std::string(absl::StripSuffix(endpoint, "/")),
          .token = TokenOf(home),
          .offline = IsSwitchedOn("HF_HUB_OFFLINE") || IsSwitchedOn("TRANSFORMERS_OFFLINE"),
          .lookup_timeout_seconds = TimeoutIn("HF_HUB_ETAG_TIMEOUT"),
          .download_timeout_seconds = TimeoutIn("HF_HUB_DOWNLOAD_TIMEOUT")};
}

}  // namespace octavo
