#include "kernels/cuda/engine_chooser.h"

#include <sched.h>

#include <algorithm>

#include "base/log.h"
#include "base/thread_pool.h"
#include "kernels/conv_check.h"
#include "kernels/cuda/engine_conv.h"

namespace octavo {
namespace {

int CompilerThreads(int problems) {
  constexpr int kMostThreads = 16;  // Each compilation takes host memory, on every rank.
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return 1;
  return std::min({CPU_COUNT(&cores), kMostThreads, problems});
}

// Builds offers until one succeeds, and makes each return its result from then on.
void BuildFirst(std::vector<EngineOffer>& offers) {
  for (EngineOffer& offer : offers) {
    const absl::StatusOr<Engine> engine = offer.build();
    offer.build = [engine] { return engine; };
    if (engine.ok()) return;
  }
}

}  // namespace

void EngineChooser::Precompile(std::span<const KernelSpec> convolutions) {
  std::vector<std::vector<EngineOffer>*> work;
  for (const KernelSpec& spec : convolutions) {
    const std::string problem = DescribeConv(spec);
    if (choices_.contains(problem) || precompiled_.contains(problem)) continue;
    absl::StatusOr<std::vector<EngineOffer>> offers = OfferedEngines(ProblemOf(spec));
    if (offers.ok()) work.push_back(&(precompiled_[problem] = *std::move(offers)));
  }
  if (work.empty()) return;
  ThreadPool pool(CompilerThreads(static_cast<int>(work.size())));
  pool.ForEach(std::ssize(work), [&](int64_t i) { BuildFirst(*work[i]); });
}

absl::StatusOr<std::unique_ptr<Kernel>> EngineChooser::NewKernel(Backend& backend,
                                                                 const KernelSpec& spec) {
  const std::string problem = DescribeConv(spec);
  if (!choices_.contains(problem)) {
    ASSIGN_OR_RETURN(choices_[problem], Choose(backend, spec));
  }
  const Choice& choice = choices_[problem];
  if (!choice.engine) return nullptr;
  return NewEngineConv(spec, choice.engine, choice.name);
}

absl::StatusOr<EngineChooser::Choice> EngineChooser::Choose(Backend& backend,
                                                            const KernelSpec& spec) {
  constexpr int kMostChecks = 4;
  const std::string problem = DescribeConv(spec);
  std::vector<EngineOffer> offers;
  if (const auto precompiled = precompiled_.extract(problem)) {
    offers = std::move(precompiled.mapped());
  } else {
    ASSIGN_OR_RETURN(offers, OfferedEngines(ProblemOf(spec)));
  }
  std::string last_word = "none is offered";
  int checks = 0;
  for (auto offer = offers.begin(); offer != offers.end() && checks < kMostChecks; ++offer) {
    absl::StatusOr<Engine> engine = offer->build();
    absl::Status verdict = engine.status();
    if (engine.ok()) {
      ++checks;
      ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> kernel,
                       NewEngineConv(spec, *engine, offer->name));
      verdict = CheckConv(backend, spec, *kernel);
      if (verdict.ok()) return Choice{*engine, offer->name};
      if (absl::IsAborted(verdict)) return verdict;  // Out of memory.
      Warn("A library's plan (%s) for %s failed its check and is not used: %s.", offer->name,
           problem, verdict.message());
    }
    last_word = std::string(verdict.message());
  }
  Warn("No library plan for %s (%s). The portable kernel is exact, but much slower.", problem,
       last_word);
  return Choice();
}

}  // namespace octavo
