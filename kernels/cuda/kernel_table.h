#pragma once

#include "kernels/cuda/depthwise.h"
#include "kernels/cuda/device_kernels.h"
#include "kernels/cuda/launcher.h"
#include "kernels/cuda/repack.h"
#include "kernels/portable/all.h"

namespace octavo {

// FindDeviceKernel, compiled for a GridLauncher's device.
template <class Device>
DeviceFunction FindKernelFor(const KernelSpec& spec) {
  using Launcher = GridLauncher<Device>;
  static const KernelTable<Launcher> kTable = [] {
    KernelTable<Launcher> table = portable::AllKernels<Launcher>();
    portable::AddDepthwiseKernels(table);
    portable::AddRepackKernels(table);
    return table;
  }();
  const auto function = kTable.Find(spec);
  if (function == nullptr) return nullptr;
  return [function](CudaQueue& queue, const Call& call) {
    Launcher launcher(queue);
    function(launcher, call);
  };
}

}  // namespace octavo
