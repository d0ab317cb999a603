#include "kernels/cpu/launcher.h"

#include "kernels/portable/all.h"

namespace octavo {

KernelTable<CpuLauncher>::Function FindPortableKernel(const KernelSpec& spec) {
  static const auto* table = new KernelTable<CpuLauncher>(portable::AllKernels<CpuLauncher>());
  return table->Find(spec);
}

}  // namespace octavo
