#include "support/testing.h"

namespace octavo {
namespace {

TEST(AtomicFileTest, TheOldFileStandsUntilTheCommit) {
  const TempFolder folder;
  const Path path = folder.Write("file", "old");
  auto file = Must(AtomicFile::Create(path));
  Must(file->Write("new"));
  EXPECT_EQ(Must(ReadFile(path, 10)), "old");
  Must(file->Commit());
  EXPECT_EQ(Must(ReadFile(path, 10)), "new");
}

TEST(AtomicFileTest, AnAbandonedFileLeavesNothing) {
  const TempFolder folder;
  Must(Must(AtomicFile::Create(folder / "file"))->Write("half"));
  EXPECT_TRUE(std::filesystem::is_empty(folder / ""));
}

TEST(FileLockTest, HasOneHolderAtATime) {
  const TempFolder folder;
  auto first = Must(FileLock::TryAcquire(folder / "lock"));
  EXPECT_EQ(Must(FileLock::TryAcquire(folder / "lock")), nullptr);
  first.reset();
  EXPECT_NE(Must(FileLock::TryAcquire(folder / "lock")), nullptr);
}

}  // namespace
}  // namespace octavo
