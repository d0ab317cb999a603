// The only file that makes oneDNN's primitives, in which its versions 2 and 3 differ.
#include "kernels/cpu/onednn_conv.h"

#include <omp.h>

#include <dnnl.hpp>

#include "base/stopwatch.h"
#include "kernels/cpu/cpu_queue.h"
#include "kernels/cpu/isa.h"
#include "kernels/cpu/library_time.h"
#include "kernels/cpu/padding.h"

namespace octavo {
namespace {

using dnnl::memory;
using Type = memory::data_type;
using Tag = memory::format_tag;

const dnnl::engine& Engine() {
  static const auto* engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

// Also keeps oneDNN from opening a team of threads, whose number would change the bits.
dnnl::stream& ThisThreadsStream() {
  thread_local dnnl::stream stream(Engine());
  omp_set_num_threads(1);
  return stream;
}

dnnl::primitive_attr OwnScratchpad() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

// A convolution in oneDNN's terms.
struct Problem {
  Problem(const ConvShape& shape, Type x_type, Type w_type, Type y_type) {
    const WindowAxis &down = shape.window.y, &across = shape.window.x;
    // Quantized values are padded beforehand, since their padding is not the number zero.
    const bool prepadded = x_type == Type::u8;
    memory::dims in = {shape.window.batch, shape.inputs, prepadded ? down.padded() : down.in,
                       prepadded ? across.padded() : across.in};
    memory::dims out = {shape.window.batch, shape.outputs, down.out, across.out};
    if (down.padded() == 1 && across.padded() == 1) {  // A dense layer is best seen as one image.
      std::swap(in[0], in[3]);
      std::swap(out[0], out[3]);
    } else {
      strides = {down.stride, across.stride};
    }
    x = {in, x_type, Tag::nhwc};
    y = {out, y_type, Tag::nhwc};
    filter = {shape.group_outputs(), shape.group_inputs(), down.kernel, across.kernel};
    if (shape.groups > 1) filter.insert(filter.begin(), shape.groups);
    any_filter = {filter, w_type, Tag::any};
    gaps = {down.dilation - 1, across.dilation - 1};
    if (!prepadded) {
      before = {down.before, across.before};
      after = {down.after, across.after};
    }
  }

  memory::desc PlainFilter(Type type) const {
    return {filter, type, filter.size() == 5 ? Tag::gohwi : Tag::ohwi};
  }

  template <class Primitive>
  typename Primitive::primitive_desc Backward(const memory::desc& w) const {
    constexpr auto kDirect = dnnl::algorithm::convolution_direct;
#if DNNL_VERSION_MAJOR >= 3
    return {Engine(), kDirect, x, w, y, strides, gaps, before, after, Forward(), OwnScratchpad()};
#else
    return {{kDirect, x, w, y, strides, gaps, before, after}, OwnScratchpad(), Engine(), Forward()};
#endif
  }

  dnnl::convolution_forward::primitive_desc Forward(
      dnnl::prop_kind kind = dnnl::prop_kind::forward_training) const {
    constexpr auto kDirect = dnnl::algorithm::convolution_direct;
#if DNNL_VERSION_MAJOR >= 3
    return {Engine(), kind, kDirect, x,     any_filter,     y,
            strides,  gaps, before,  after, OwnScratchpad()};
#else
    return {
        {kind, kDirect, x, any_filter, y, strides, gaps, before, after}, OwnScratchpad(), Engine()};
#endif
  }

  memory::desc x, y, any_filter;
  memory::dims filter, strides = {1, 1}, gaps, before = {0, 0}, after = {0, 0};
};

// At stride 1 the input's gradient is a forward convolution of dy with the filters mirrored and
// transposed, and oneDNN's forward kernels are up to 1.7 times as fast as its backward ones.
bool CanMirror(const ConvShape& s) {
  const auto suits = [](const WindowAxis& a) {
    return a.stride == 1 && a.before < a.span() && a.after < a.span();
  };
  return s.groups == 1 && s.window.y.in * s.window.x.in > 1 && suits(s.window.y) &&
         suits(s.window.x);
}

ConvShape Mirrored(ConvShape s) {
  std::swap(s.inputs, s.outputs);
  for (WindowAxis* a : {&s.window.y, &s.window.x}) {
    std::swap(a->in, a->out);
    a->before = a->span() - 1 - a->before;
    a->after = a->span() - 1 - a->after;
  }
  return s;
}

// A primitive and its scratchpad.
class Runnable {
 public:
  Runnable() = default;
  explicit Runnable(const dnnl::primitive_desc_base& description)
      : primitive_(description.get()), scratchpad_(description.scratchpad_desc()) {}

  void Run(CpuQueue& queue, std::unordered_map<int, memory> arguments) const {
    if (const auto bytes = static_cast<int64_t>(scratchpad_.get_size())) {
      arguments[DNNL_ARG_SCRATCHPAD] = memory(scratchpad_, Engine(), queue.Scratch<char>(bytes));
    }
    const Stopwatch stopwatch;
    primitive_.execute(ThisThreadsStream(), arguments);
    ThisThreadsStream().wait();
    library_seconds += stopwatch.Seconds();
  }

 private:
  dnnl::primitive primitive_;
  memory::desc scratchpad_;
};

class OneDnnConv final : public Kernel {
 public:
  OneDnnConv(ConvPass pass, const KernelSpec& spec, Type type)
      : mirrored_(pass == ConvPass::kInputGradient && CanMirror(ConvShapeOf(pass, spec))),
        pass_(mirrored_ ? ConvPass::kForward : pass),
        spec_(spec),
        shape_(mirrored_ ? Mirrored(ConvShapeOf(pass, spec)) : ConvShapeOf(pass, spec)),
        problem_(pass == ConvPass::kAccumulators ? Problem(shape_, Type::u8, Type::s8, Type::s32)
                                                 : Problem(shape_, type, type, type)),
        plain_(problem_.PlainFilter(pass == ConvPass::kAccumulators ? Type::s8 : Type::f32)) {
    ThisThreadsStream();
    const auto adopt = [&](const auto& description, const memory::desc& packed) {
      convolution_ = Runnable(description);
      packed_ = packed;
    };
    if (pass == ConvPass::kWeightGradient) {
      const auto description = problem_.Backward<dnnl::convolution_backward_weights>(
          {problem_.filter, Type::f32, Tag::any});
      adopt(description, description.diff_weights_desc());
      reorder_ = Reorder(packed_, plain_);
      return;
    }
    if (mirrored_) plain_ = {problem_.filter, Type::f32, Tag::ihwo};
    if (pass_ == ConvPass::kInputGradient) {
      const auto description =
          problem_.Backward<dnnl::convolution_backward_data>(problem_.any_filter);
      adopt(description, description.weights_desc());
    } else {
      const auto description = problem_.Forward(dnnl::prop_kind::forward_inference);
      adopt(description, description.weights_desc());
    }
    reorder_ = Reorder(plain_, packed_);
    weights_ = memory(packed_, Engine());
  }

  void SetWeights(Queue& any_queue, Operands operands) override {
    if (pass_ == ConvPass::kWeightGradient) return;
    auto& queue = static_cast<CpuQueue&>(any_queue);
    queue.StartLaunch();
    void* filters =
        mirrored_ ? WithTapsReversed(queue, static_cast<const float*>(operands[1])) : operands[1];
    reorder_.Run(queue, {{DNNL_ARG_FROM, Wrap(plain_, filters)}, {DNNL_ARG_TO, weights_}});
  }

  void Launch(Queue& any_queue, Operands operands) const override {
    auto& queue = static_cast<CpuQueue&>(any_queue);
    queue.StartLaunch();
    switch (pass_) {
      case ConvPass::kForward:
        return Forward(queue, operands[0], operands[2]);
      case ConvPass::kAccumulators:
        return Sums(queue, {spec_, operands});
      case ConvPass::kInputGradient:
        return convolution_.Run(queue, {{DNNL_ARG_DIFF_DST, Wrap(problem_.y, operands[0])},
                                        {DNNL_ARG_WEIGHTS, weights_},
                                        {DNNL_ARG_DIFF_SRC, Wrap(problem_.x, operands[2])}});
      case ConvPass::kWeightGradient:
        const memory packed =
            Wrap(packed_, queue.Scratch<char>(static_cast<int64_t>(packed_.get_size())));
        convolution_.Run(queue, {{DNNL_ARG_DIFF_DST, Wrap(problem_.y, operands[0])},
                                 {DNNL_ARG_SRC, Wrap(problem_.x, operands[1])},
                                 {DNNL_ARG_DIFF_WEIGHTS, packed}});
        reorder_.Run(queue, {{DNNL_ARG_FROM, packed}, {DNNL_ARG_TO, Wrap(plain_, operands[2])}});
    }
  }

 private:
  static memory Wrap(const memory::desc& layout, void* data) { return {layout, Engine(), data}; }

  static Runnable Reorder(const memory::desc& from, const memory::desc& to) {
    return Runnable(dnnl::reorder::primitive_desc(Engine(), from, Engine(), to, OwnScratchpad()));
  }

  float* WithTapsReversed(CpuQueue& queue, const float* from) const {
    const int64_t taps = shape_.window.taps(), n = shape_.outputs;
    auto* to = queue.Scratch<float>(shape_.inputs * taps * n);
    for (int64_t filter = 0; filter < shape_.inputs; ++filter) {
      for (int64_t tap = taps - 1; tap >= 0; --tap, from += n) {
        std::copy_n(from, n, to + (filter * taps + tap) * n);
      }
    }
    return to;
  }

  void Forward(CpuQueue& queue, void* x, void* y) const {
    convolution_.Run(queue, {{DNNL_ARG_SRC, Wrap(problem_.x, x)},
                             {DNNL_ARG_WEIGHTS, weights_},
                             {DNNL_ARG_DST, Wrap(problem_.y, y)}});
  }

  void Sums(CpuQueue& queue, const Call& call) const {
    void* quantized = call.operands[0];
    if (shape_.window.padded()) {
      auto* padded = queue.Scratch<uint8_t>(PaddedElements(shape_));
      CopyPadded(shape_, call.In<uint8_t>(0), static_cast<uint8_t>(call.In<QuantParams>(2)->zero),
                 padded);
      quantized = padded;
    }
    Forward(queue, quantized, call.Out<int32_t>(0));
    RedoLargeSums(call);
  }

  // oneDNN may pass a finished sum through float32, which rounds it from 2^24 on.
  void RedoLargeSums(const Call& call) const {
    constexpr uint32_t kExact = 1 << 24;
    if (shape_.filter_size() * kQuantMax * kWeightQuantMax < kExact) return;
    auto* sums = call.Out<int32_t>(0);
    const int64_t count = call.output(0).elements();
    const auto excess = [&](int64_t i) { return (sums[i] + kExact - 1) / (2 * kExact - 1); };
    // A quick look first, which catches a little more than it must.
    uint32_t bits = 0;
    for (int64_t i = 0; i < count; ++i) bits |= sums[i] + kExact / 2;
    if (bits < kExact) return;
    const portable::ConvAccumulators definition(call);
    for (int64_t i = 0; i < count; ++i) {
      if (excess(i) != 0) sums[i] = definition(i);
    }
  }

  bool mirrored_;
  ConvPass pass_;
  KernelSpec spec_;
  ConvShape shape_;
  Problem problem_;
  memory::desc plain_, packed_;  // The filters in our layout and in oneDNN's.
  Runnable convolution_, reorder_;
  memory weights_;
};

}  // namespace

std::unique_ptr<Kernel> NewOneDnnConv(ConvPass pass, const KernelSpec& spec) {
  try {
    const bool bf16 = spec.inputs[0].dtype == DType::kBFloat16;
    return std::make_unique<OneDnnConv>(pass, spec, bf16 ? Type::bf16 : Type::f32);
  } catch (const dnnl::error&) {
    return nullptr;
  }
}

}  // namespace octavo
