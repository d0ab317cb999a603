#include "data/images/framing.h"

#include <algorithm>
#include <cmath>

namespace octavo {
namespace {

// From `low` to `high`, both included.
int Between(int low, int high, uint64_t bits) {
  return low + static_cast<int>(bits % (high - low + 1));
}

int Rounded(double length) { return static_cast<int>(std::clamp(std::round(length), 1.0, 1e9)); }

// Ties go to the even pixel, as in torchvision.
void CropCentre(View& view, Size size) {
  view.x.Crop(static_cast<int>(std::nearbyint((view.x.size - size.width) / 2.0)), size.width);
  view.y.Crop(static_cast<int>(std::nearbyint((view.y.size - size.height) / 2.0)), size.height);
}

void CropAnywhere(ViewAxis& axis, int size, int padding, uint64_t bits) {
  const int room = axis.size - size;
  axis.Crop(Between(std::min(0, room) - padding, std::max(0, room) + padding, bits), size);
}

template <class List>
std::pair<double, double> Bounds(const List& given, double low, double high) {
  if (given.empty()) return {low, high};
  return std::minmax(given[0], given[given.size() - 1]);
}

std::pair<double, double> Areas(const pb::Augment::RandomResizedCrop& crop) {
  return Bounds(crop.scale(), 0.08, 1);
}

std::pair<double, double> Factors(const pb::Augment::ScaleJitter& jitter) {
  return Bounds(jitter.scale(), 0.5, 1.5);
}

// The width and height, in the image's pixels, of a part of `room` with a random area and shape.
Size DrawPart(const pb::Augment::RandomResizedCrop& crop, Size room, Random random) {
  constexpr uint64_t kTries = 10;
  const auto [least, most] = Areas(crop);
  const auto [narrow, wide] = Bounds(crop.ratio(), 3.0 / 4, 4.0 / 3);
  for (uint64_t i = 0; i < kTries; ++i) {
    const double area =
        static_cast<double>(room.pixels()) * std::lerp(least, most, double{random.Uniform(2 * i)});
    const double ratio = narrow * std::pow(wide / narrow, random.Uniform(2 * i + 1));
    const Size part = {Rounded(std::sqrt(area * ratio)), Rounded(std::sqrt(area / ratio))};
    if (part.width <= room.width && part.height <= room.height) return part;
  }
  return {std::min(room.width, Rounded(room.height * wide)),
          std::min(room.height, Rounded(room.width / narrow))};
}

bool IsCrop(const pb::Augment& step) {
  return step.has_center_crop() || step.has_random_crop() || step.has_random_resized_crop();
}

}  // namespace

Framing::Framing(Size input, const pb::Data& data)
    : input_(input),
      resize_(data.resize()),
      letterbox_(data.letterbox()),
      augment_(data.augment().begin(), data.augment().end()) {}

template <class Crop>
Size Framing::SizeOf(const Crop& crop) const {
  return crop.size().empty() ? input_ : Size{*crop.size().rbegin(), crop.size(0)};
}

Size Framing::Scaled(Size image) const {
  if (letterbox_) {
    const double factor =
        std::min(1.0 * input_.width / image.width, 1.0 * input_.height / image.height);
    return {Rounded(image.width * factor), Rounded(image.height * factor)};
  }
  const auto scaled = [&](int64_t side) {
    return static_cast<int>(
        std::min<int64_t>(side * resize_ / std::min(image.width, image.height), 1 << 30));
  };
  return resize_ > 0 ? Size{scaled(image.width), scaled(image.height)} : input_;
}

View Framing::Choose(Size image, Random random) const {
  View view = View::Whole(image);
  view.x.Resize(Scaled(image).width);
  view.y.Resize(Scaled(image).height);
  if (std::ranges::none_of(augment_, IsCrop)) CropCentre(view, input_);
  for (size_t i = 0; i < augment_.size(); ++i) Apply(augment_[i], random.Fork(i), view);
  return view;
}

void Framing::Apply(const pb::Augment& step, Random random, View& view) const {
  if (step.has_flip()) {
    view.x.flipped ^= step.flip().horizontal() && random.Uniform(0) < 0.5F;
    view.y.flipped ^= step.flip().vertical() && random.Uniform(1) < 0.5F;
  } else if (step.has_shift()) {
    const auto most = [&](const ViewAxis& axis) {
      return step.shift().has_pixels() ? step.shift().pixels() : std::max(1, axis.size / 10);
    };
    CropAnywhere(view.x, view.x.size, most(view.x), random.Bits(0));
    CropAnywhere(view.y, view.y.size, most(view.y), random.Bits(1));
  } else if (step.has_scale_jitter()) {
    const auto [least, most] = Factors(step.scale_jitter());
    const double factor = std::lerp(least, most, double{random.Uniform(2)});
    for (uint64_t i = 0; ViewAxis * axis : {&view.x, &view.y}) {
      const int size = axis->size;
      axis->Resize(Rounded(size * factor));
      CropAnywhere(*axis, size, 0, random.Bits(i++));
    }
  } else if (step.has_center_crop()) {
    CropCentre(view, SizeOf(step.center_crop()));
  } else if (step.has_random_crop()) {
    const Size size = SizeOf(step.random_crop());
    CropAnywhere(view.x, size.width, step.random_crop().padding(), random.Bits(0));
    CropAnywhere(view.y, size.height, step.random_crop().padding(), random.Bits(1));
  } else if (step.has_random_resized_crop()) {
    for (ViewAxis* axis : {&view.x, &view.y})
      axis->Resize(std::max(1, static_cast<int>(std::lround(axis->extent()))));
    const Size part = DrawPart(step.random_resized_crop(), view.size(), random.Fork(2));
    CropAnywhere(view.x, part.width, 0, random.Bits(0));
    CropAnywhere(view.y, part.height, 0, random.Bits(1));
    view.x.Resize(SizeOf(step.random_resized_crop()).width);
    view.y.Resize(SizeOf(step.random_resized_crop()).height);
  }
}

// Shrinking to no less than twice the final size is what Pillow's thumbnails do. The smallest of
// random crops is rare, and may have its final size.
double Framing::Spare(Size image) const {
  double enlargement = 1;
  for (const pb::Augment& step : augment_) {
    if (step.has_scale_jitter()) enlargement *= std::max(1.0, Factors(step.scale_jitter()).second);
  }
  for (const pb::Augment& step : augment_) {
    if (!step.has_random_resized_crop()) continue;
    const Size size = SizeOf(step.random_resized_crop());
    const double share = std::min(std::sqrt(Areas(step.random_resized_crop()).first), 0.5);
    return share * std::min(image.width, image.height) / std::max(size.width, size.height) /
           enlargement;
  }
  const Size scaled = Scaled(image);
  return std::min(1.0 * image.width / scaled.width, 1.0 * image.height / scaled.height) / 2 /
         enlargement;
}

}  // namespace octavo
