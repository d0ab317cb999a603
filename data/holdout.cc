#include "data/holdout.h"

#include <algorithm>
#include <numeric>

#include "base/hash.h"
#include "base/random.h"
#include "data/subset.h"

namespace octavo {
namespace {

using Samples = std::span<const int64_t>;

// Samples that go to one side together. Those with the lowest draws are held out.
struct Group {
  Samples samples;
  float draw;
  bool held = false;
};

float DrawOf(uint64_t key, int64_t repeat = 0) {
  return Random(key, RandomUse::kHoldout).Uniform(repeat);
}

// A sample's class where it has exactly one, and else 0.
size_t StratumOf(const Dataset& set, int64_t sample) {
  const double label = set.Label(sample);
  return set.facts().classes.empty() || std::isnan(label) ? 0 : static_cast<size_t>(label);
}

size_t Strata(const Dataset& set) { return std::max<size_t>(set.facts().classes.size(), 1); }

// The samples of a data set in runs of equal keys, each run in file order.
class Runs {
 public:
  Runs(const Dataset& set, uint64_t (Dataset::*key)(int64_t) const) : order_(set.size()) {
    std::vector<uint64_t> keys(set.size());
    for (int64_t i = 0; i < set.size(); ++i) keys[i] = (set.*key)(i);
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, {}, [&](int64_t i) { return keys[i]; });
    for (size_t first = 0, end = 0; first < order_.size(); first = end) {
      while (end < order_.size() && keys[order_[end]] == keys[order_[first]]) ++end;
      runs_.emplace_back(&order_[first], end - first);
    }
  }
  Runs(const Runs&) = delete;
  Runs& operator=(const Runs&) = delete;

  const std::vector<Samples>& all() const { return runs_; }

 private:
  std::vector<int64_t> order_;
  std::vector<Samples> runs_;
};

// From nearly 1 for the first sample of a class down to nearly 0 for its last.
std::vector<float> SharesLeft(const Dataset& set) {
  std::vector<double> sizes(Strata(set)), seen(sizes.size());
  for (int64_t i = 0; i < set.size(); ++i) ++sizes[StratumOf(set, i)];
  std::vector<float> shares(set.size());
  for (int64_t i = 0; i < set.size(); ++i) {
    const size_t stratum = StratumOf(set, i);
    shares[i] = static_cast<float>(1 - (seen[stratum]++ + 0.5) / sizes[stratum]);
  }
  return shares;
}

// As in a table of a few yes/no columns, where new samples too will be repeats.
bool AreFewAndCommon(const Dataset& set, const Runs& equals) {
  constexpr int64_t kFew = 64, kRepeats = 8;
  const int64_t distinct = std::ssize(equals.all());
  return !set.facts().pixels() && distinct <= kFew && distinct * kRepeats <= set.size();
}

// Equal samples make a group, unless the model could not learn without them.
std::vector<Group> GroupEqualSamples(const Dataset& set, const Runs& equals, double fraction,
                                     bool in_blocks) {
  const std::vector<float> shares_left = in_blocks ? SharesLeft(set) : std::vector<float>();
  std::vector<int64_t> distinct(Strata(set));
  for (const Samples run : equals.all()) ++distinct[StratumOf(set, run[0])];
  const bool all_apart = AreFewAndCommon(set, equals);
  std::vector<Group> groups;
  for (const Samples run : equals.all()) {
    if (all_apart || distinct[StratumOf(set, run[0])] == 1 || std::isnan(set.Label(run[0]))) {
      for (int64_t i = 0; i < std::ssize(run); ++i) {
        groups.push_back(
            {run.subspan(i, 1), in_blocks ? shares_left[run[i]] : DrawOf(set.SplitKey(run[i]), i)});
      }
      continue;
    }
    uint64_t key = UINT64_MAX;
    for (const int64_t sample : run) key = std::min(key, set.SplitKey(sample));
    const bool outweighs_holdout = run.size() > 1 && static_cast<double>(run.size()) >
                                                         fraction * static_cast<double>(set.size());
    groups.push_back({run, outweighs_holdout ? 1 : in_blocks ? shares_left[run[0]] : DrawOf(key)});
  }
  for (Group& group : groups) group.held = group.draw < fraction;
  return groups;
}

// Named groups are often few, so they are taken until the fraction is reached.
std::vector<Group> GroupByColumn(const Dataset& set, const Runs& named, double fraction) {
  std::vector<Group> groups;
  for (const Samples run : named.all()) groups.push_back({run, DrawOf(set.SplitKey(run[0]))});
  std::ranges::stable_sort(groups, {}, &Group::draw);
  double wanted = fraction * static_cast<double>(set.size());
  for (Group& group : groups) {
    const auto size = static_cast<double>(group.samples.size());
    group.held = size / 2 <= wanted;
    if (group.held) wanted -= size;
  }
  return groups;
}

// Moves as few groups as it takes to have each class on both sides, the training side first.
// Returns the classes that are left unscored.
std::vector<std::string> CoverClasses(const Dataset& set, std::vector<Group>& groups) {
  const std::vector<std::string>& names = set.facts().classes;
  const auto classes_of = [&](const Group& group) {
    std::vector<int> classes(names.empty() && !std::isnan(set.Label(group.samples[0])) ? 1 : 0);
    for (const int64_t sample : group.samples)
      std::ranges::copy(set.ClassesIn(sample), std::back_inserter(classes));
    std::ranges::sort(classes);
    classes.erase(std::unique(classes.begin(), classes.end()), classes.end());
    return classes;
  };
  std::vector<int64_t> kept(Strata(set)), held(kept.size());  // The groups that have each class.
  for (const Group& group : groups) {
    for (const int place : classes_of(group)) ++(group.held ? held : kept)[place];
  }
  const auto has_class_with = [&](const Group& group, const std::vector<int64_t>& side, int count) {
    return std::ranges::any_of(classes_of(group), [&](int place) { return side[place] == count; });
  };
  const auto move = [&](Group& group) {
    for (const int place : classes_of(group)) {
      --(group.held ? held : kept)[place];
      ++(group.held ? kept : held)[place];
    }
    group.held = !group.held;
  };
  std::ranges::stable_sort(groups, {}, &Group::draw);
  for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
    if (group->held && has_class_with(*group, kept, 0)) move(*group);
  }
  for (Group& group : groups) {
    if (!group.held && has_class_with(group, held, 0) && !has_class_with(group, kept, 1))
      move(group);
  }
  std::vector<std::string> unscored;
  for (size_t place = 0; place < names.size(); ++place) {
    if (held[place] == 0 && kept[place] > 0) unscored.push_back(names[place]);
  }
  return unscored;
}

// The split of DataVersion::kFirst: each sample draws on its own, and each class keeps one.
std::vector<bool> DrawEachSample(const Dataset& set, double fraction) {
  const Runs equals(set, &Dataset::Identity);
  std::vector<float> draws(set.size());
  for (const Samples run : equals.all()) {
    for (int64_t i = 0; i < std::ssize(run); ++i) draws[run[i]] = DrawOf(set.Identity(run[i]), i);
  }
  std::vector<int64_t> highest(Strata(set), -1);
  std::vector<bool> held(set.size());
  for (int64_t i = 0; i < set.size(); ++i) {
    held[i] = draws[i] < fraction;
    int64_t& of_class = highest[StratumOf(set, i)];
    if (!std::isnan(set.Label(i)) && (of_class < 0 || draws[i] > draws[of_class])) of_class = i;
  }
  for (const int64_t sample : highest) {
    if (sample >= 0) held[sample] = false;
  }
  return held;
}

// `held`, and the windows that may share rows with those.
std::vector<bool> WithOverlapping(const Dataset& set, const std::vector<bool>& held) {
  std::vector<bool> near = held;
  for (const bool backwards : {false, true}) {
    for (int64_t step = 0, distance = set.facts().overlap; step < set.size(); ++step) {
      const int64_t i = backwards ? set.size() - 1 - step : step;
      distance = held[i] ? 0 : distance + 1;
      if (distance <= set.facts().overlap) near[i] = true;
    }
  }
  return near;
}

// Returns the windows that are not to be trained on. A class that would be left with none is not
// scored instead, and neither is what overlaps it.
std::vector<bool> KeepWindowsApart(const Dataset& set, std::vector<bool>& held,
                                   std::vector<std::string>& unscored) {
  const std::vector<bool> near = WithOverlapping(set, held);
  std::vector<bool> is_starved(Strata(set), true), needed(set.size());
  for (int64_t i = 0; i < set.size(); ++i) {
    if (!near[i]) is_starved[StratumOf(set, i)] = false;
  }
  for (int64_t i = 0; i < set.size(); ++i) needed[i] = is_starved[StratumOf(set, i)];
  needed = WithOverlapping(set, needed);
  for (int64_t i = 0; i < set.size(); ++i) {
    const size_t stratum = StratumOf(set, i);
    if (held[i] && is_starved[stratum] && !set.facts().classes.empty() &&
        std::ranges::count(unscored, set.facts().classes[stratum]) == 0)
      unscored.push_back(set.facts().classes[stratum]);
    held[i] = held[i] && !needed[i];
  }
  return WithOverlapping(set, held);
}

DatasetPtr SideOf(const DatasetPtr& whole, const std::vector<bool>& held, bool side,
                  const std::string& how) {
  std::vector<int64_t> picks;
  for (int64_t i = 0; i < whole->size(); ++i) {
    if (held[i] == side) picks.push_back(i);
  }
  return Picked(whole, std::move(picks), (side ? "held " : "kept ") + how);
}

}  // namespace

Holdout HoldOut(const DatasetPtr& whole, const pb::Data::Holdout& spec, DataVersion version) {
  if (version == DataVersion::kFirst && !spec.has_by()) {
    const std::vector<bool> held = DrawEachSample(*whole, spec.fraction());
    const std::string how = absl::StrCat(spec.fraction());
    return {SideOf(whole, held, false, how), SideOf(whole, held, true, how)};
  }
  const bool by_column = spec.by().has_column();
  const bool in_blocks = spec.has_by()
                             ? !by_column && spec.by().method() == pb::Data::Holdout::By::BLOCK
                             : whole->facts().in_time_order;
  const Runs runs(*whole, by_column ? &Dataset::SplitKey : &Dataset::Identity);
  std::vector<Group> groups = by_column
                                  ? GroupByColumn(*whole, runs, spec.fraction())
                                  : GroupEqualSamples(*whole, runs, spec.fraction(), in_blocks);
  std::vector<std::string> unscored = CoverClasses(*whole, groups);
  std::vector<bool> held(whole->size());
  for (const Group& group : groups) {
    for (const int64_t sample : group.samples) held[sample] = group.held;
  }
  const bool may_overlap = whole->facts().overlap > 0 && (in_blocks || by_column);
  const std::vector<bool> untrained = may_overlap ? KeepWindowsApart(*whole, held, unscored) : held;
  const std::string how = Checksum(std::string(held.begin(), held.end()));
  return {SideOf(whole, untrained, false, how), SideOf(whole, held, true, how), in_blocks,
          std::move(unscored)};
}

}  // namespace octavo
