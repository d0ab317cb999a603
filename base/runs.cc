#include "base/runs.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace octavo {
namespace {

// Two changes at one pixel undo each other.
void Toggle(PixelRuns& runs, int64_t pixel) {
  if (!runs.empty() && runs.back() == pixel) return runs.pop_back();
  runs.push_back(static_cast<int32_t>(pixel));
}

// pycocotools traces outlines on a grid that is five times as fine as the pixels.
constexpr int64_t kFine = 5;
struct FinePoint {
  int64_t x, y;
};

// Adds the pixel at which the edge crosses the middle of each column. It is traced in unit steps
// along its longer axis, from its lower end.
void AddCrossings(FinePoint a, FinePoint b, int64_t width, int64_t height,
                  std::vector<int64_t>& pixels) {
  const bool is_flat = std::abs(b.x - a.x) >= std::abs(b.y - a.y);
  if (is_flat ? a.x > b.x : a.y > b.y) std::swap(a, b);
  const int64_t steps = is_flat ? b.x - a.x : b.y - a.y;
  const auto along = [&](int64_t from, int64_t to, int64_t step) {
    const double slope = static_cast<double>(to - from) / static_cast<double>(steps);
    return static_cast<int64_t>(static_cast<double>(from) + slope * static_cast<double>(step) +
                                0.5);
  };
  const auto at = [&](int64_t step) {
    return is_flat ? FinePoint{a.x + step, along(a.y, b.y, step)}
                   : FinePoint{along(a.x, b.x, step), a.y + step};
  };
  for (int64_t step = 0; step < steps; ++step) {
    const FinePoint from = at(step), to = at(step + 1);
    const int64_t left = std::min(from.x, to.x), column = left / kFine;
    if (from.x == to.x || left % kFine != kFine / 2 || column >= width) continue;
    const int64_t row = (std::max<int64_t>(std::min(from.y, to.y), 0) + kFine / 2) / kFine;
    pixels.push_back(column * height + std::min(row, height));
  }
}

// The two cells of a side of the logits that a pixel lies between.
struct Neighbours {
  Neighbours(int64_t pixel, double begin, double length, int64_t cells) {
    const double share = (static_cast<double>(pixel) + 0.5 - begin) / length,
                 place = std::clamp(share * static_cast<double>(cells) - 0.5, 0.0,
                                    static_cast<double>(cells - 1));
    first = static_cast<int64_t>(place);
    second = std::min(first + 1, cells - 1);
    of_second = place - static_cast<double>(first);
  }
  double Between(double a, double b) const { return a + of_second * (b - a); }

  int64_t first, second;
  double of_second;
};

}  // namespace

bool HasPixel(RunsView runs, int64_t pixel) {
  return (std::ranges::upper_bound(runs, pixel) - runs.begin()) % 2 == 1;
}

int64_t PixelsIn(RunsView runs) {
  int64_t count = 0;
  for (size_t i = 0; i < runs.size(); i += 2) count += runs[i + 1] - runs[i];
  return count;
}

int64_t SharedPixels(RunsView a, RunsView b) {
  int64_t count = 0;
  while (!a.empty() && !b.empty() && a[0] < b.back() && b[0] < a.back()) {
    count += std::max(0, std::min(a[1], b[1]) - std::max(a[0], b[0]));
    RunsView& earlier = a[1] < b[1] ? a : b;
    earlier = earlier.subspan(2);
  }
  return count;
}

PixelRuns United(RunsView a, RunsView b) {
  PixelRuns all;
  while (!a.empty() || !b.empty()) {
    RunsView& next = b.empty() || (!a.empty() && a[0] < b[0]) ? a : b;
    if (all.empty() || all.back() < next[0]) all.insert(all.end(), {next[0], next[1]});
    all.back() = std::max(all.back(), next[1]);
    next = next.subspan(2);
  }
  return all;
}

std::optional<PixelRuns> RunsOfCounts(std::span<const int64_t> counts, int64_t pixels) {
  PixelRuns runs;
  int64_t end = 0;
  for (const int64_t count : counts) {
    if (count < 0 || count > pixels - end) return std::nullopt;
    Toggle(runs, end += count);
  }
  if (runs.size() % 2 == 1) Toggle(runs, pixels);
  return end == pixels ? std::optional(runs) : std::nullopt;
}

// Each character less 48 holds five bits of a number, the low ones first, and a sixth that says
// whether more follow. From the fourth on, a number is the difference from the length two before.
std::optional<PixelRuns> RunsOfText(std::string_view text, int64_t pixels) {
  constexpr int kMostBits = 35;
  std::vector<int64_t> counts;
  int64_t number = 0;
  int bits = 0;
  for (const char character : text) {
    const int64_t code = character - '0';
    if (code < 0 || code >= 64 || bits >= kMostBits) return std::nullopt;
    number |= (code & 31) << bits;
    bits += 5;
    if ((code & 32) != 0) continue;
    if ((code & 16) != 0) number -= int64_t{1} << bits;
    counts.push_back(number + (counts.size() > 2 ? counts.end()[-2] : 0));
    number = bits = 0;
  }
  return bits == 0 ? RunsOfCounts(counts, pixels) : std::nullopt;
}

std::string TextOfRuns(RunsView runs, int64_t pixels) {
  std::vector<int64_t> counts;
  int64_t end = 0;
  for (const int32_t pixel : runs) counts.push_back(pixel - std::exchange(end, pixel));
  if (end < pixels) counts.push_back(pixels - end);
  std::string text;
  for (size_t i = 0; i < counts.size(); ++i) {
    int64_t number = counts[i] - (i > 2 ? counts[i - 2] : 0);
    for (bool has_more = true; has_more;) {
      const int64_t code = number & 31;
      number >>= 5;
      has_more = number != ((code & 16) != 0 ? -1 : 0);
      text += static_cast<char>('0' + code + (has_more ? 32 : 0));
    }
  }
  return text;
}

PixelRuns RunsOfPolygon(std::span<const double> corners, int width, int height) {
  const auto corner = [&](size_t i) {
    const auto fine = [](double place) { return static_cast<int64_t>(kFine * place + 0.5); };
    return FinePoint{fine(corners[i]), fine(corners[i + 1])};
  };
  std::vector<int64_t> pixels;
  for (size_t i = 0; i < corners.size(); i += 2)
    AddCrossings(corner(i), corner((i + 2) % corners.size()), width, height, pixels);
  std::ranges::sort(pixels);
  PixelRuns runs;
  for (const int64_t pixel : pixels) Toggle(runs, pixel);
  if (runs.size() % 2 == 1) Toggle(runs, int64_t{width} * height);
  return runs;
}

PixelRuns Pasted(std::span<const float> logits, const Box& box, const Box& image) {
  const int64_t side = std::lround(std::sqrt(logits.size())), height = std::lround(image.height);
  const Box seen = Intersection(box, image);
  const auto first_after = [](double edge) { return std::lround(std::ceil(edge - 0.5)); };
  PixelRuns runs;
  for (int64_t x = first_after(seen.left); x < first_after(seen.left + seen.width); ++x) {
    const Neighbours across(x, box.left, box.width, side);
    const auto in_row = [&](int64_t row) {
      return across.Between(logits[row * side + across.first], logits[row * side + across.second]);
    };
    for (int64_t y = first_after(seen.top); y < first_after(seen.top + seen.height); ++y) {
      const Neighbours down(y, box.top, box.height, side);
      if (!(down.Between(in_row(down.first), in_row(down.second)) > 0)) continue;
      Toggle(runs, x * height + y);
      Toggle(runs, x * height + y + 1);
    }
  }
  return runs;
}

std::vector<PixelRuns> MasksIn(const Frame& frame, std::span<const Detection> found,
                               std::span<const float> rows, std::span<const float> logits) {
  const std::span<const DetectionRow> all = DetectionRow::AllIn(rows);
  const size_t cells = logits.size() / all.size();
  std::vector<PixelRuns> masks;
  for (const Detection& one : found)
    masks.push_back(Pasted(logits.subspan(one.row * cells, cells),
                           frame.ToImage(all[one.row].box()), frame.image));
  return masks;
}

void WriteMasksOf(BoxLabel& label, std::span<const PixelRuns> masks) {
  int32_t* ends = reinterpret_cast<int32_t*>(&label) + BoxLabel::Words(label.count);
  int32_t* next = ends + label.count;
  for (int64_t i = 0; i < label.count; ++i) {
    if (i < std::ssize(masks)) next = std::ranges::copy(masks[i], next).out;
    ends[i] = static_cast<int32_t>(next - ends);
  }
}

RunsView MaskOf(const BoxLabel& label, int64_t annotation) {
  const int32_t* ends = reinterpret_cast<const int32_t*>(&label) + BoxLabel::Words(label.count);
  return {ends + (annotation == 0 ? label.count : ends[annotation - 1]), ends + ends[annotation]};
}

}  // namespace octavo
