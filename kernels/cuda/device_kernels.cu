// All the code that only nvcc can compile.
#include "kernels/cuda/kernel_table.h"

namespace octavo {

constexpr int kThreadsInBlock = 256;

template <class Work>
__global__ void __launch_bounds__(kThreadsInBlock)
    RunGrid(int64_t count, int64_t columns, Work work) {
  const int64_t i = int64_t{blockIdx.x} * kThreadsInBlock + threadIdx.x;
  if (i >= count) return;
  // Dividing in 32 bits is several times faster.
  const int64_t row =
      count <= INT32_MAX ? static_cast<uint32_t>(i) / static_cast<uint32_t>(columns) : i / columns;
  work(row, i - row * columns);
}

struct CudaDevice {
  template <class Work>
  static void Run(CudaQueue& queue, int64_t rows, int64_t columns, Work work) {
    const auto blocks = static_cast<unsigned>(CeilDivide(rows * columns, kThreadsInBlock));
    cudaGetLastError();  // A library may have left a harmless one.
    RunGrid<<<blocks, kThreadsInBlock, 0, queue.stream()>>>(rows * columns, columns, work);
    queue.Note(cudaGetLastError(), "launching a kernel");
  }

  OCTAVO_PORTABLE static void AtomicAdd([[maybe_unused]] int64_t* sum,
                                        [[maybe_unused]] int64_t addend) {
#ifdef __CUDA_ARCH__
    atomicAdd(reinterpret_cast<unsigned long long*>(sum), static_cast<unsigned long long>(addend));
#endif
  }
};

DeviceFunction FindDeviceKernel(const KernelSpec& spec) { return FindKernelFor<CudaDevice>(spec); }

}  // namespace octavo
