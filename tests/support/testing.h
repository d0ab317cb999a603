#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <string>

#include "base/files.h"
#include "base/log.h"

namespace octavo {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Ends the test program if a step that the test relies on has failed.
inline void Must(const absl::Status& status) {
  if (!status.ok()) LogLine(status.ToString());
  OCTAVO_CHECK(status.ok());
}
template <class T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

// The message of an error, or "ok".
template <class T>
std::string ErrorOf(const absl::StatusOr<T>& result) {
  return result.ok() ? "ok" : std::string(result.status().message());
}

inline Path BuildFolder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
}

// A folder that is removed with the object.
class TempFolder {
 public:
  TempFolder() : path_(::testing::TempDir() + "octavo-XXXXXX") {
    OCTAVO_CHECK(mkdtemp(path_.data()) != nullptr);
  }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  Path operator/(const std::string& name) const { return Path(path_) / name; }
  Path Write(const std::string& name, std::string_view bytes) const {
    Must(WriteFile(*this / name, bytes));
    return *this / name;
  }

 private:
  std::string path_;
};

}  // namespace octavo
