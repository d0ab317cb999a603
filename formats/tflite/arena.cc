#include "formats/tflite/arena.h"

#include <algorithm>
#include <map>

#include "base/numbers.h"
#include "base/text.h"
#include "formats/tflite/file.h"

namespace octavo {
namespace {

// Memory that is in use from one operator to another, counted from 1.
struct ArenaBuffer {
  int64_t bytes;
  int first, last;
  int64_t offset = 0;
};

int64_t Aligned(int64_t bytes) { return RoundUp(bytes, 16); }

int64_t ElementsOf(const tflite::Tensor& tensor) {
  return Elements({tensor.shape()->begin(), tensor.shape()->end()});
}

int64_t BytesOf(const tflite::Tensor& tensor) {
  using enum tflite::TensorType;
  const tflite::TensorType type = tensor.type();
  return ElementsOf(tensor) * (type == INT16 ? 2 : type == INT32 || type == FLOAT32 ? 4 : 1);
}

// The largest buffer is placed first, each in the lowest gap that holds it. Of equals, the later.
int64_t PackedBytes(std::vector<ArenaBuffer> buffers) {
  std::ranges::reverse(buffers);
  std::ranges::stable_sort(buffers, std::greater(), &ArenaBuffer::bytes);
  std::vector<ArenaBuffer> placed;  // By offset.
  int64_t end = 0;
  for (ArenaBuffer buffer : buffers) {
    for (const ArenaBuffer& other : placed) {
      if (other.last < buffer.first || buffer.last < other.first) continue;
      if (other.offset - buffer.offset >= buffer.bytes) break;
      buffer.offset = std::max(buffer.offset, other.offset + other.bytes);
    }
    placed.insert(std::ranges::upper_bound(placed, buffer.offset, {}, &ArenaBuffer::offset),
                  buffer);
    end = std::max(end, buffer.offset + buffer.bytes);
  }
  return end;
}

// An operator of the file, with its tensors.
struct ReadOperator {
  bool Is(TfliteOp op) const { return code == op.code; }
  bool IsConvolution() const {
    return Is(tflite::kConv) || Is(tflite::kDepthwiseConv) || Is(tflite::kTransposeConv);
  }
  bool IsWide() const { return output->type() == tflite::TensorType::INT16; }

  int code;
  std::vector<const tflite::Tensor*> inputs;
  const tflite::Tensor* output;
};

// The sizes of the buffers that it needs while it runs.
std::vector<int64_t> ScratchOf(const ReadOperator& op) {
  const int64_t outputs = ElementsOf(*op.output);
  if (op.Is(tflite::kTransposeConv)) return {outputs * (op.IsWide() ? 8 : 4)};
  if (op.Is(tflite::kMean)) return {outputs * 4, 16, 8};
  if (op.IsConvolution() && op.inputs[1]->type() == tflite::TensorType::INT4)
    return {ElementsOf(*op.inputs[1])};
  return {};
}

// Its node, its options and what it prepares. These are fitted to what the interpreter reports.
int64_t LastingBytesOf(const ReadOperator& op) {
  using namespace tflite;  // NOLINT(google-build-using-namespace): for the operators' names.
  if (op.IsConvolution()) return 172 + 2 * Aligned(int64_t{4} * *op.output->shape()->rbegin());
  if (op.Is(kSoftmax)) return op.IsWide() ? 2240 : 150;
  if (op.Is(kBatchMatmul)) return 220;
  const auto is = [&](TfliteOp other) { return op.Is(other); };
  if (std::ranges::any_of(
          std::array{kAdd, kSub, kAveragePool, kMaxPool, kConcatenation, kMean, kMul, kPad, kPadV2},
          is))
    return 135;
  return std::ranges::any_of(std::array{kHardSwish, kLeakyRelu, kPrelu, kQuantize, kReshape}, is)
             ? 98
             : 72;
}

}  // namespace

std::string Footprint::Text() const {
  return absl::StrFormat("%s of flash, and %s of TFLite Micro's arena, for which to reserve %s",
                         ByteSize(flash_bytes), ByteSize(arena_bytes), ByteSize(arena_to_reserve));
}

Footprint FootprintOf(const std::string& file) {
  constexpr int64_t kOfInterpreter = 520, kOfTensor = 24, kOfPort = 96, kOfTensorWhilePlanning = 72,
                    kSpare = 1024;
  const tflite::Model& model = *tflite::GetModel(file.data());
  const tflite::SubGraph& graph = *model.subgraphs()->Get(0);
  const auto& tensors = *graph.tensors();
  std::map<int32_t, ArenaBuffer> activations;
  std::vector<ArenaBuffer> scratch;
  int now = 0;
  const auto use = [&](const flatbuffers::Vector<int32_t>* indices) {
    for (const int32_t index : *indices) {
      if (tensors[index]->buffer() == 0)
        activations.try_emplace(index, ArenaBuffer{Aligned(BytesOf(*tensors[index])), now})
            .first->second.last = now;
    }
  };
  int64_t lasting = kOfInterpreter + kOfTensor * tensors.size() +
                    kOfPort * (graph.inputs()->size() + graph.outputs()->size());
  use(graph.inputs());
  for (const tflite::Operator* written : *graph.operators()) {
    ++now;
    use(written->inputs());
    use(written->outputs());
    ReadOperator op = {model.operator_codes()->Get(written->opcode_index())->builtin_code(),
                       {},
                       tensors[written->outputs()->Get(0)]};
    for (const int32_t index : *written->inputs()) op.inputs.push_back(tensors[index]);
    for (const int64_t bytes : ScratchOf(op)) scratch.push_back({Aligned(bytes), now, now});
    lasting += LastingBytesOf(op);
  }
  use(graph.outputs());
  std::vector<ArenaBuffer> buffers;
  for (const auto& [index, buffer] : activations) buffers.push_back(buffer);
  buffers.insert(buffers.end(), scratch.begin(), scratch.end());
  const int64_t packed = PackedBytes(buffers),
                most = lasting + std::max<int64_t>(packed, kOfTensorWhilePlanning * tensors.size());
  return {std::ssize(file), lasting + packed, Aligned(most + most / 10 + kSpare)};
}

}  // namespace octavo
