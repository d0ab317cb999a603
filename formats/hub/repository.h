// A repository of the Hugging Face Hub, through the cache that huggingface_hub keeps:
//   models--OWNER--NAME/refs/BRANCH              holds a commit
//                       blobs/HASH               holds a file's content
//                       snapshots/COMMIT/FILE    is a link to that
//                       .no_exist/COMMIT/FILE    says that the commit lacks the file
#pragma once

#include <optional>

#include "formats/hub/http.h"
#include "formats/hub/hub_name.h"
#include "formats/hub/hub_settings.h"

namespace octavo {

// All files come from one commit: the newest of the revision or, without a network, the cached one.
class HubRepository {
 public:
  explicit HubRepository(HubName name);

  // Downloads the file unless it is cached, and checks its hash. Nothing if the repository has no
  // such file. If it cannot be had, the error says where to put it.
  absl::StatusOr<std::optional<Path>> Fetch(const std::string& file);

  bool is_reachable() const { return connection_.ok(); }
  // With the commit that the files have come from.
  HubName NameOf(const std::string& file) const { return {name_.repository, name_.revision, file}; }
  // Where Fetch puts a file.
  Path PathOf(const std::string& file) const {
    return folder_ / "snapshots" / name_.revision / file;
  }

 private:
  Path AbsenceNote(const std::string& file) const {
    return folder_ / ".no_exist" / name_.revision / file;
  }
  std::string UrlOf(const std::string& file) const;
  bool Knows(const std::string& file) const;
  absl::Status Ask(const std::string& file);
  absl::Status SettleCommit(const std::string& commit);
  void SettleOnCachedCommit();
  absl::Status Download(const std::string& file, const std::string& hash) const;

  const HubSettings settings_ = HubSettings::FromEnvironment();
  HubName name_;
  Path folder_;
  absl::Status connection_;  // After one failure, no more time is spent on it.
};

}  // namespace octavo
