#pragma once

#include <atomic>
#include <memory>
#include <vector>

namespace octavo {

// The bytes that a rank's caches may still take.
using CacheBudget = std::shared_ptr<std::atomic<int64_t>>;

// Keeps the first entries that it is given, while the budget lasts. In shuffled epochs no sample
// is likelier to come back than another, so replacing entries would gain nothing. Takes no locks.
template <class Entry>
class Cache {
 public:
  // Without a budget it keeps nothing.
  Cache(int64_t size, CacheBudget budget)
      : budget_(std::move(budget)), entries_(budget_ && *budget_ > 0 ? size : 0) {}
  Cache(const Cache&) = delete;
  Cache& operator=(const Cache&) = delete;
  ~Cache() {
    for (const auto& entry : entries_) delete entry.load();
  }

  // Null if it is not there.
  const Entry* Find(int64_t index) const {
    return entries_.empty() ? nullptr : entries_[index].load();
  }

  bool HasRoom(int64_t bytes) const { return !entries_.empty() && *budget_ >= bytes + kOverhead; }
  // The same, and the room then counts as taken.
  bool Reserve(int64_t bytes) const {
    int64_t left = entries_.empty() ? 0 : budget_->load();
    while (left >= bytes + kOverhead) {
      if (budget_->compare_exchange_weak(left, left - bytes - kOverhead)) return true;
    }
    return false;
  }

  // Returns the entry that is kept, which is another thread's if that was first.
  const Entry& Keep(int64_t index, Entry entry) const {
    auto owned = std::make_unique<const Entry>(std::move(entry));
    const Entry* earlier = nullptr;
    return entries_[index].compare_exchange_strong(earlier, owned.get()) ? *owned.release()
                                                                         : *earlier;
  }

 private:
  static constexpr int64_t kOverhead = sizeof(Entry) + 32;

  CacheBudget budget_;
  mutable std::vector<std::atomic<const Entry*>> entries_;
};

}  // namespace octavo
