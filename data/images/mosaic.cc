#include "data/images/mosaic.h"

#include <cstring>

#include "base/boxes.h"
#include "base/random.h"
#include "data/images/view.h"

namespace octavo {
namespace {

constexpr int kParts = 4;

Source::Facts WithRoomForParts(Source::Facts facts) {
  facts.label.shape = {BoxLabel::Words(0) + kParts * (facts.label.elements() - BoxLabel::Words(0))};
  return facts;
}

class Mosaics final : public Source {
 public:
  Mosaics(SourcePtr samples, double probability, uint64_t seed)
      : Source(WithRoomForParts(samples->facts())),
        samples_(std::move(samples)),
        probability_(probability),
        random_(seed, RandomUse::kMosaic),
        size_(SizeOfImage(facts().sample.shape)) {}

  absl::Status Read(int64_t index, int64_t position, char* sample, char* label) const override {
    const Random random = random_.Fork(position);
    if (random.Uniform(0) >= probability_) return samples_->Read(index, position, sample, label);
    const auto cut = [&](int side, uint64_t draw) {
      return static_cast<int>(side * (0.25 + 0.5 * random.Uniform(draw)));
    };
    const int x = cut(size_.width, 1), y = cut(size_.height, 2);
    const Rect parts[kParts] = {{0, 0, x, y},
                                {x, 0, size_.width, y},
                                {0, y, x, size_.height},
                                {x, y, size_.width, size_.height}};
    Tensor whole(samples_->facts().sample), its_label(samples_->facts().label);
    std::vector<Annotation> annotations;
    for (int i = 0; i < kParts; ++i) {
      const Random own = random.Fork(3 + i);
      const auto other = static_cast<int64_t>(own.Bits(0) % size());
      const absl::Status status =
          samples_->Read(i == 0 ? index : other, static_cast<int64_t>(own.Bits(1) >> 1),
                         whole.data(), its_label.data());
      if (facts().skips && absl::IsInvalidArgument(status))
        return samples_->Read(index, position, sample, label);
      RETURN_IF_ERROR(status);
      Paste(whole, *reinterpret_cast<const BoxLabel*>(its_label.data()),
            parts[(i + random.Bits(7)) % kParts], own, sample, annotations);
    }
    BoxLabel::Write(index, View::Whole(size_).frame(), annotations, label);
    return absl::OkStatus();
  }

  std::string Where(int64_t index) const override { return samples_->Where(index); }

 private:
  // Fills `part` of the mosaic from anywhere in `whole`.
  void Paste(const Tensor& whole, const BoxLabel& label, Rect part, Random random, char* mosaic,
             std::vector<Annotation>& annotations) const {
    const auto [width, height] = part.size();
    const auto left = static_cast<int>(random.Bits(2) % (size_.width - width + 1)),
               top = static_cast<int>(random.Bits(3) % (size_.height - height + 1));
    const int64_t pixel = whole.type().bytes() / size_.pixels();
    const auto at = [&](int64_t column, int64_t row) {
      return (row * size_.width + column) * pixel;
    };
    for (int row = 0; row < height; ++row)
      std::memcpy(mosaic + at(part.left, part.top + row), whole.data() + at(left, top + row),
                  width * pixel);
    for (const Annotation& object : label.annotations()) {
      SeenObject seen(object, label.frame, {1.0 * left, 1.0 * top, 1.0 * width, 1.0 * height});
      seen.box.left += part.left - left;
      seen.box.top += part.top - top;
      if (seen.box.area() > 0) annotations.push_back({seen.box, object.label, !seen.counts});
    }
  }

  SourcePtr samples_;
  double probability_;
  Random random_;
  Size size_;
};

}  // namespace

SourcePtr NewMosaics(SourcePtr samples, double probability, uint64_t seed) {
  return std::make_shared<Mosaics>(std::move(samples), probability, seed);
}

}  // namespace octavo
