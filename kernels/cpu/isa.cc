// oneDNN is asked, so that ONEDNN_MAX_CPU_ISA holds our own kernels back too.
#include "kernels/cpu/isa.h"

#include <oneapi/dnnl/dnnl.hpp>

namespace octavo {

const CpuFeatures& ThisCpu() {
  static const CpuFeatures kFeatures = [] {
    // Each instruction set's number holds the bits of those that it includes.
    const auto has = [](dnnl::cpu_isa isa) {
      const auto wanted = static_cast<unsigned>(isa);
      return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & wanted) == wanted;
    };
    using Isa = dnnl::cpu_isa;
    return CpuFeatures{.avx2 = has(Isa::avx2),
                       .avx512 = has(Isa::avx512_core),
                       .vnni = has(Isa::avx512_core_vnni) || has(Isa::avx2_vnni),
                       .bf16 = has(Isa::avx512_core_bf16),
                       .amx = has(Isa::avx512_core_amx)};
  }();
  return kFeatures;
}

}  // namespace octavo
