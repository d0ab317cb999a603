#pragma once

#include <vector>

#include "base/random.h"
#include "data/images/colour.h"
#include "data/images/view.h"
#include "proto/job.pb.h"

namespace octavo {

// How a job's images become samples: `data.resize` or `data.letterbox`, then any augmentation.
class Framing {
 public:
  // For scoring, leave `augment` empty.
  Framing(Size input, const pb::Data& data);

  // Of each sample. It is not the model's input if the job trains on crops.
  Size size() const { return Choose(input_).size(); }
  bool augments() const { return !augment_.empty(); }

  // The draw matters only to augmentation.
  View Choose(Size image, Random random = Random(0, RandomUse::kAugment)) const;
  // By how much an image may be shrunk beforehand at no visible cost, whatever is drawn.
  double Spare(Size image) const;
  // Applies what does not move pixels.
  template <class Level>
  void Recolour(Random random, Size size, int channels, Level* pixels) const {
    for (size_t i = 0; i < augment_.size(); ++i) {
      if (augment_[i].has_color_jitter())
        JitterColours(augment_[i].color_jitter(), random.Fork(i), size, channels, pixels);
    }
  }

 private:
  template <class Crop>
  Size SizeOf(const Crop& crop) const;
  // The size to which the whole image is scaled.
  Size Scaled(Size image) const;
  void Apply(const pb::Augment& step, Random random, View& view) const;

  Size input_;
  int resize_;  // 0 for none.
  bool letterbox_;
  std::vector<pb::Augment> augment_;
};

}  // namespace octavo
