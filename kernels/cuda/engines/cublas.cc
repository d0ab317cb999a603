#include <cublasLt.h>

#include <mutex>

#include "kernels/cuda/engines/engines.h"

namespace octavo {
namespace {

absl::Status CublasStatus(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  return absl::InternalError(absl::StrFormat("cuBLASLt: %s", cublasLtGetStatusName(status)));
}

cudaDataType CublasType(DType dtype) {
  return dtype == DType::kInt8       ? CUDA_R_8I
         : dtype == DType::kInt32    ? CUDA_R_32I
         : dtype == DType::kBFloat16 ? CUDA_R_16BF
                                     : CUDA_R_32F;
}

absl::StatusOr<cublasLtHandle_t> CublasHandle() {
  static std::mutex mutex;
  static cublasLtHandle_t handle = nullptr;
  const std::lock_guard lock(mutex);
  if (handle == nullptr) RETURN_IF_ERROR(CublasStatus(cublasLtCreate(&handle)));
  return handle;
}

// cuBLASLt is column-major, so it sees each of our matrices transposed. Its first factor is always
// our second operand:   y' = w x'   dx' = w' dy'   dw' = x' dy.
class Product {
 public:
  static constexpr size_t kWorkspaceBytes = 32 << 20;

  absl::Status Describe(const EngineProblem& p) {
    integers_ = p.operands == DType::kInt8;
    const int64_t rows = p.shape.window.output_pixels(), in = p.shape.inputs, out = p.shape.outputs;
    const bool of_weights = p.pass == ConvPass::kWeightGradient,
               of_input = p.pass == ConvPass::kInputGradient;
    const bool forward = !of_weights && !of_input;
    const auto matrix = [](cublasLtMatrixLayoutOpaque_t& layout, DType dtype, int64_t our_rows,
                           int64_t our_columns) {
      return CublasStatus(
          cublasLtMatrixLayoutInit(&layout, CublasType(dtype), our_columns, our_rows, our_columns));
    };
    RETURN_IF_ERROR(matrix(first_, p.operands, of_weights ? rows : out, in));
    RETURN_IF_ERROR(matrix(second_, p.operands, rows, forward ? in : out));
    RETURN_IF_ERROR(matrix(result_, p.result, of_weights ? out : rows, forward ? out : in));
    RETURN_IF_ERROR(CublasStatus(
        cublasLtMatmulDescInit(&product_, integers_ ? CUBLAS_COMPUTE_32I : CUBLAS_COMPUTE_32F,
                               integers_ ? CUDA_R_32I : CUDA_R_32F)));
    if (of_input) return absl::OkStatus();
    const int32_t transpose = CUBLAS_OP_T;
    return CublasStatus(cublasLtMatmulDescSetAttribute(
        &product_, forward ? CUBLASLT_MATMUL_DESC_TRANSA : CUBLASLT_MATMUL_DESC_TRANSB, &transpose,
        sizeof transpose));
  }

  // Split sums may be merged only in the compute type, which also keeps atomics out.
  absl::Status ChooseAlgorithm() {
    ASSIGN_OR_RETURN(handle_, CublasHandle());
    cublasLtMatmulPreferenceOpaque_t preference;
    const uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    RETURN_IF_ERROR(CublasStatus(cublasLtMatmulPreferenceInit(&preference)));
    RETURN_IF_ERROR(CublasStatus(
        cublasLtMatmulPreferenceSetAttribute(&preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                             &kWorkspaceBytes, sizeof kWorkspaceBytes)));
    RETURN_IF_ERROR(CublasStatus(cublasLtMatmulPreferenceSetAttribute(
        &preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &schemes, sizeof schemes)));
    int found = 0;
    RETURN_IF_ERROR(
        CublasStatus(cublasLtMatmulAlgoGetHeuristic(handle_, &product_, &first_, &second_, &result_,
                                                    &result_, &preference, 1, &choice_, &found)));
    return found > 0 ? absl::OkStatus() : absl::NotFoundError("cuBLASLt has no algorithm");
  }

  void Run(CudaQueue& queue, const void* a, const void* b, void* result) {
    constexpr float kOne = 1;
    constexpr int32_t kIntegerOne = 1, kZero = 0;
    void* workspace = queue.Scratch<char>(static_cast<int64_t>(choice_.workspaceSize));
    if (!queue.ok()) return;
    const void* alpha = integers_ ? static_cast<const void*>(&kIntegerOne) : &kOne;
    queue.Note(CublasStatus(cublasLtMatmul(
        handle_, &product_, alpha, b, &first_, a, &second_, &kZero, result, &result_, result,
        &result_, &choice_.algo, workspace, choice_.workspaceSize, queue.stream())));
  }

 private:
  bool integers_ = false;
  cublasLtHandle_t handle_ = nullptr;
  cublasLtMatmulDescOpaque_t product_ = {};
  cublasLtMatrixLayoutOpaque_t first_ = {}, second_ = {}, result_ = {};
  cublasLtMatmulHeuristicResult_t choice_ = {};
};

}  // namespace

absl::StatusOr<std::vector<EngineOffer>> CublasOffers(const EngineProblem& problem) {
  constexpr int64_t kMostIntegerRows = 65536;  // Some releases refuse more.
  const Window& w = problem.shape.window;
  const bool is_product = problem.shape.groups == 1 && w.taps() == 1 && !w.padded() &&
                          w.input_pixels() == w.output_pixels();
  if (!is_product || (problem.operands == DType::kInt8 && w.output_pixels() > kMostIntegerRows))
    return std::vector<EngineOffer>();
  const auto product = std::make_shared<Product>();
  RETURN_IF_ERROR(product->Describe(problem));
  const auto build = [product]() -> absl::StatusOr<Engine> {
    RETURN_IF_ERROR(product->ChooseAlgorithm());
    return [product](CudaQueue& queue, const void* a, const void* b, void* result) {
      product->Run(queue, a, b, result);
    };
  };
  return std::vector<EngineOffer>{{"cuBLASLt", build}};
}

}  // namespace octavo
