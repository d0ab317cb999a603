#pragma once

#include "kernels/portable/all.h"
#include "kernels/portable/depthwise.h"
#include "kernels/portable/filter_layouts.h"
#include "kernels/portable/repack.h"

namespace octavo::portable {

// Every portable kernel, with those that only a GPU has a use for.
template <class L>
KernelTable<L> AllGpuKernels() {
  KernelTable<L> table = AllKernels<L>();
  AddDepthwiseKernels(table);
  AddFilterLayoutKernels(table);
  AddRepackKernels(table);
  return table;
}

}  // namespace octavo::portable
