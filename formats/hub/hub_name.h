// How a job names a repository of the Hugging Face Hub: hf:OWNER/NAME[@REVISION][/FILE].
#pragma once

#include <string>
#include <string_view>

#include "base/status.h"

namespace octavo {

inline constexpr std::string_view kHubPrefix = "hf:";

inline bool IsHubName(std::string_view text) { return text.starts_with(kHubPrefix); }

struct HubName {
  // No part of the result can lead out of a folder, or needs escaping in a URL.
  static absl::StatusOr<HubName> Parse(const std::string& text);

  std::string Text() const;
  // Whether the revision is a commit, and not a branch or a tag.
  bool has_commit() const;

  std::string repository;
  std::string revision, file;  // Each is empty unless it was given.
};

}  // namespace octavo
