#pragma once

#include <string>

namespace octavo {

// What this CPU offers, as far as ONEDNN_MAX_CPU_ISA allows.
struct CpuFeatures {
  bool avx2 = false;
  bool avx512 = false;
  bool vnni = false;  // Exact u8 x s8 dot products.
  bool bf16 = false;
  bool amx = false;

  std::string Name() const {
    return std::string(avx512 ? "AVX-512"
                       : avx2 ? "AVX2"
                              : "SSE2") +
           (vnni ? " VNNI" : "") + (bf16 ? " bf16" : "");
  }
};

const CpuFeatures& ThisCpu();

}  // namespace octavo
