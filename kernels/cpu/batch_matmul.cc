#include "kernels/cpu/batch_matmul.h"

#include <dnnl.h>
#include <omp.h>

#include "base/stopwatch.h"
#include "kernels/cpu/cpu_queue.h"
#include "kernels/cpu/launcher.h"
#include "kernels/cpu/library_time.h"
#include "kernels/portable/products.h"

namespace octavo {
namespace {

using portable::ProductShape;

// y = a b for one batch, over so much of the depth. It runs on one thread, as more would change the
// bits.
void MultiplyOneBatch(const ProductShape& s, const float* a, const float* b, int64_t first,
                      int64_t depth, float* y) {
  const auto [transposes_b, transposes_a] = s.attrs;
  const Stopwatch stopwatch;
  omp_set_num_threads(1);
  OCTAVO_CHECK(dnnl_sgemm(transposes_a ? 'T' : 'N', transposes_b ? 'T' : 'N', s.rows, s.columns,
                          depth, 1, a + s.InFirst(0, 0, first), transposes_a ? s.rows : s.depth,
                          b + s.InSecond(0, first, 0), transposes_b ? s.depth : s.columns, 0, y,
                          s.columns) == dnnl_success);
  library_seconds += stopwatch.Seconds();
}

// Works on float32 copies of one batch at a time, which stay in the cache.
class BatchMatmulKernel final : public Kernel {
 public:
  explicit BatchMatmulKernel(KernelSpec spec)
      : spec_(std::move(spec)),
        s_(spec_),
        of_a_(s_.rows * s_.depth),
        of_b_(s_.depth * s_.columns),
        of_y_(s_.rows * s_.columns) {}

  void Launch(Queue& any_queue, Operands operands) const override {
    auto& queue = static_cast<CpuQueue&>(any_queue);
    queue.StartLaunch();
    const Call call = {spec_, operands};
    const Copies copies = {queue.Scratch<float>(of_a_), queue.Scratch<float>(of_b_),
                           queue.Scratch<float>(of_y_)};
    for (int64_t batch = 0; batch < s_.batches; ++batch) {
      switch (spec_.inputs[0].dtype) {
        case DType::kUint8:
          InIntegers<uint8_t>(call, batch, copies);
          break;
        case DType::kInt16:
          InIntegers<int16_t>(call, batch, copies);
          break;
        case DType::kBFloat16:
          InBFloat16(call, batch, copies);
          break;
        default:
          MultiplyOneBatch(s_, call.In<float>(0) + batch * of_a_, call.In<float>(1) + batch * of_b_,
                           0, s_.depth, call.Out<float>(0) + batch * of_y_);
      }
    }
  }

 private:
  struct Copies {
    float *a, *b, *y;
  };

  template <class Work>
  static void ForEach(int64_t count, Work work) {
    CpuLauncher(ThisCpu(), nullptr).Map(1, count, [=](int64_t, int64_t i) { work(i); });
  }

  void InBFloat16(const Call& call, int64_t batch, Copies to) const {
    const BFloat16 *a = call.In<BFloat16>(0) + batch * of_a_,
                   *b = call.In<BFloat16>(1) + batch * of_b_;
    BFloat16* y = call.Out<BFloat16>(0) + batch * of_y_;
    ForEach(of_a_, [=](int64_t i) { to.a[i] = Widen(a[i]); });
    ForEach(of_b_, [=](int64_t i) { to.b[i] = Widen(b[i]); });
    MultiplyOneBatch(s_, to.a, to.b, 0, s_.depth, to.y);
    ForEach(of_y_, [=](int64_t i) { y[i] = Narrow<BFloat16>(to.y[i]); });
  }

  // Byte `part` of each value's steps from zero. The last byte keeps the sign.
  template <class T>
  static void CopyBytes(const T* x, int64_t count, int32_t zero, int part, float* to) {
    const int32_t mask = part + 1 < int{sizeof(T)} ? 0xFF : -1;
    ForEach(count, [=](int64_t i) { to[i] = Widen((x[i] - zero) >> (8 * part) & mask); });
  }

  // float32 holds a sum of so many products of bytes exactly. 16-bit values go a byte at a time.
  template <class T>
  void InIntegers(const Call& call, int64_t batch, Copies to) const {
    using Total = portable::ProductSum<T>;
    constexpr int64_t kExactDepth = 256;
    Total* y = call.Out<Total>(0) + batch * of_y_;
    std::fill_n(y, of_y_, 0);
    for (int of_first = 0; of_first < int{sizeof(T)}; ++of_first) {
      CopyBytes(call.In<T>(0) + batch * of_a_, of_a_,
                portable::ZeroPointOf<T>(call.In<QuantParams>(2)), of_first, to.a);
      for (int of_second = 0; of_second < int{sizeof(T)}; ++of_second) {
        CopyBytes(call.In<T>(1) + batch * of_b_, of_b_,
                  portable::ZeroPointOf<T>(call.In<QuantParams>(3)), of_second, to.b);
        const int shift = 8 * (of_first + of_second);
        for (int64_t first = 0; first < s_.depth; first += kExactDepth) {
          MultiplyOneBatch(s_, to.a, to.b, first, std::min(kExactDepth, s_.depth - first), to.y);
          ForEach(of_y_, [=](int64_t i) { y[i] += Total{static_cast<int32_t>(to.y[i])} << shift; });
        }
      }
    }
  }

  KernelSpec spec_;
  ProductShape s_;
  int64_t of_a_, of_b_, of_y_;  // The values of one batch.
};

}  // namespace

std::unique_ptr<Kernel> NewBatchMatmul(const KernelSpec& spec) {
  if (spec.name != "batch_matmul" && spec.name != "batch_matmul_accumulators") return nullptr;
  return std::make_unique<BatchMatmulKernel>(spec);
}

}  // namespace octavo
