#include "data/labels/mask_classes.h"

#include <algorithm>
#include <map>
#include <set>

#include "data/labels/label_map.h"

namespace octavo {
namespace {

using Shade = MaskSurvey::Shade;
using Shades = std::vector<Shade>;

constexpr int32_t kVoid = UINT8_MAX, kNoColour = -1;
constexpr char kSoftEdgesFix[] =
    "Soft edges do that, and so does a resize or a JPEG file on the way. Save the masks with one "
    "flat value or colour for each class, and resize them only by the nearest pixel.";

// What tells a pixel's class, or nothing if it is ignored. VOC's void is the index 255, whatever
// its colour.
std::optional<int32_t> KeyOfPixel(int32_t value, int32_t colour, const pb::Index& index) {
  const int32_t key = index.masks_by_colour() ? colour : value,
                ignored = index.ignored_mask_value();
  if (key == ignored || (ignored == kVoid && value == kVoid)) return std::nullopt;
  return key;
}

std::set<int32_t> Distinct(const Shades& shades, int32_t Shade::*field) {
  std::set<int32_t> distinct;
  for (const Shade& shade : shades) distinct.insert(shade.*field);
  return distinct;
}

// Whether the masks seem to use 255 for pixels without a class.
bool MarksVoid(const Shades& shades, const DataContext& context) {
  const std::set<int32_t> values = Distinct(shades, &Shade::value);
  const int64_t count = std::ssize(values);
  if (const auto& known = context.known.mask_values(); !known.empty()) {
    const bool is_white_class = std::ranges::count(context.known.mask_colours(), kVoid) > 0;
    const auto is_void = [&](const Shade& shade) {
      return shade.value == kVoid && !(is_white_class && shade.colour == kVoid);
    };
    return std::ranges::count(known, kVoid) == 0 && std::ranges::any_of(shades, is_void) &&
           (count > 2 || known.size() > 2);
  }
  // Black and white masks of several depths store white as 1 and as 255.
  return count > 2 && Distinct(shades, &Shade::colour).size() > 2 && *values.rbegin() == kVoid &&
         *++values.rbegin() < std::min<int64_t>(2 * count, 200) &&
         std::ssize(context.classes) != count;
}

// The place of a value among those that a model knows, or their count.
int PlaceIn(const google::protobuf::RepeatedField<int32_t>& known, int32_t value) {
  return static_cast<int>(std::ranges::find(known, value) - known.begin());
}

bool MeansColours(const Shades& shades, const pb::Preprocessing& known) {
  if (std::ranges::any_of(shades, IsColourValue, &Shade::value) ||
      std::ranges::any_of(known.mask_values(), IsColourValue))
    return true;
  const auto has_known_colour = [&](const Shade& shade) {
    return PlaceIn(known.mask_colours(), shade.colour) < known.mask_colours_size();
  };
  const auto is_stored_as_in_training = [&](const Shade& shade) {
    const int place = PlaceIn(known.mask_values(), shade.value);
    return place < known.mask_colours_size() && known.mask_colours(place) == shade.colour;
  };
  if (std::ranges::all_of(shades, has_known_colour))
    return !std::ranges::all_of(shades, is_stored_as_in_training);
  std::map<int32_t, int32_t> palette;
  for (const Shade& shade : shades) {
    if (shade.in_palette &&
        palette.emplace(shade.value, shade.colour).first->second != shade.colour)
      return true;
  }
  // Greys go by their look only where that joins two values, as 1 in one bit and 255 in eight.
  return Distinct(shades, &Shade::colour).size() < Distinct(shades, &Shade::value).size() &&
         !std::ranges::all_of(shades, &Shade::in_palette);
}

struct MaskClass {
  int64_t pixels = 0, inner_pixels = 0;
  std::set<int32_t> colours;
};
using MaskClasses = std::map<int32_t, MaskClass>;  // By key.

// The values of a soft edge are many, and each lies only in thin lines.
absl::Status CheckSharp(const std::string& folder, const MaskClasses& classes) {
  constexpr int64_t kMostThin = 4;
  int64_t thin = 0, thin_pixels = 0, pixels = 0;
  for (const auto& [key, found] : classes) {
    const bool is_thin = 20 * found.inner_pixels < found.pixels;
    thin += is_thin ? 1 : 0;
    thin_pixels += is_thin ? found.pixels : 0;
    pixels += found.pixels;
  }
  if (thin <= kMostThin || 2 * thin <= std::ssize(classes) || 2 * thin_pixels > pixels)
    return absl::OkStatus();
  return BadInput("the masks in %s have %d values, of which %d lie only along edges. %s", folder,
                  classes.size(), thin, kSoftEdgesFix);
}

// The classes' keys and names, in their order.
ColourNames NameClasses(const MaskClasses& classes, const Path& masks, const DataContext& context,
                        bool by_colour) {
  const auto& known = by_colour ? context.known.mask_colours() : context.known.mask_values();
  ColourNames names = by_colour && known.empty() ? ReadLabelMap(masks) : ColourNames();
  std::erase_if(names, [&](const auto& entry) { return !classes.contains(entry.first); });
  const bool has_colours = IsColourValue(classes.rbegin()->first);
  const bool is_binary = std::ranges::all_of(
      classes, [](const auto& entry) { return entry.first == 0 || entry.first == UINT8_MAX; });
  for (const auto& [key, found] : classes) {
    if (std::ranges::count(names, key, &ColourNames::value_type::first) > 0) continue;
    const int place = PlaceIn(known, key);
    const auto [red, green, blue] = RgbOf(key);
    names.emplace_back(key, place < known.size() ? context.classes[place]
                            : has_colours ? absl::StrFormat("#%02x%02x%02x", red, green, blue)
                                          : absl::StrCat(is_binary ? key / UINT8_MAX : key));
  }
  return names;
}

}  // namespace

absl::Status MaskSurvey::Add(const Path& path, const StoredMask& mask) {
  constexpr size_t kMostColours = 256;
  std::map<int32_t, Shade> shades;
  const int64_t width = mask.size.width, count = std::ssize(mask.values);
  Shade* shade = nullptr;
  for (int64_t i = 0; i < count; ++i) {
    const int32_t value = mask.values[i];
    if (shade == nullptr || shade->value != value) {
      shade = &shades.try_emplace(value, Shade{value, mask.ColourOf(value), !mask.palette.empty()})
                   .first->second;
      if (IsColourValue(value) && shades.size() > kMostColours)
        return BadInput("%s: it has more than %d colours. %s", path.string(), kMostColours,
                        kSoftEdgesFix);
    }
    const auto same = [&](int64_t at) { return at < 0 || at >= count || mask.values[at] == value; };
    ++shade->pixels;
    shade->inner_pixels += same(i - 1) && same(i + 1) && same(i - width) && same(i + width) ? 1 : 0;
  }
  masks_.emplace_back();
  for (const auto& [value, found] : shades) masks_.back().push_back(found);
  return absl::OkStatus();
}

std::vector<int> MaskSurvey::DropStrayColours(const DataContext& context) {
  constexpr int32_t kDarkestGrey = 16;
  const auto has_colours = [](const Shades& shades) {
    return std::ranges::any_of(shades, IsColourValue, &Shade::value);
  };
  const auto has_numbers = [&](const Shades& shades) {
    return !has_colours(shades) && std::ranges::any_of(shades, [](const Shade& shade) {
      return !shade.in_palette && shade.colour > 0 && shade.colour < kDarkestGrey;
    });
  };
  std::vector<int> strays;
  if (context.version != DataVersion::kFirst && std::ranges::none_of(masks_, has_numbers))
    return strays;
  for (int i = 0; i < std::ssize(masks_); ++i) {
    if (!has_colours(masks_[i])) continue;
    masks_[i].clear();
    strays.push_back(i);
  }
  return strays;
}

absl::Status StrayColours(const Path& path) {
  return BadInput(
      "%s: it has colours, while other masks hold a class's number for each pixel. Save all masks "
      "in one way.",
      path.string());
}

absl::Status MaskSurvey::Finish(const pb::Source::Segmentation& spec, const DataContext& context,
                                pb::Index& index) const {
  Shades all;
  for (const Shades& shades : masks_) all.insert(all.end(), shades.begin(), shades.end());
  const bool as_stored = context.version == DataVersion::kFirst;
  if (spec.has_ignore() || (!as_stored && MarksVoid(all, context)))
    index.set_ignored_mask_value(spec.has_ignore() ? spec.ignore() : kVoid);
  Shades counted = all;
  std::erase_if(counted, [&](const Shade& s) { return s.value == index.ignored_mask_value(); });
  index.set_masks_by_colour(!as_stored && MeansColours(counted, context.known));

  MaskClasses classes;
  for (const Shade& shade : all) {
    const std::optional<int32_t> key = KeyOfPixel(shade.value, shade.colour, index);
    if (!key) continue;
    classes[*key].pixels += shade.pixels;
    classes[*key].inner_pixels += shade.inner_pixels;
    classes[*key].colours.insert(shade.colour);
  }
  if (classes.empty())
    return BadInput("no mask in %s has a pixel to learn from. Check them, and 'ignore'.",
                    spec.masks());
  if (!as_stored && context.known.mask_values().empty())
    RETURN_IF_ERROR(CheckSharp(spec.masks(), classes));
  if (classes.size() > (index.masks_by_colour() ? UINT8_MAX + 1 : Mask::kIgnored))
    return BadInput("the masks in %s have %d values. %s", spec.masks(), classes.size(),
                    kSoftEdgesFix);
  for (const auto& [key, name] :
       NameClasses(classes, spec.masks(), context, index.masks_by_colour())) {
    const MaskClass& found = classes[key];
    index.add_classes(name);
    index.add_mask_values(key);
    index.add_mask_colours(found.colours.size() == 1 ? *found.colours.begin() : kNoColour);
    index.add_class_counts(found.pixels);
  }
  for (const Shades& shades : masks_) {
    pb::Index::Classes& present = *index.add_classes_in_masks();
    for (const Shade& shade : shades) {
      if (const std::optional<int32_t> key = KeyOfPixel(shade.value, shade.colour, index))
        present.add_places(PlaceIn(index.mask_values(), *key));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Mask> ClassesOfPixels(const Path& path, const StoredMask& stored,
                                     const pb::Index& index) {
  Mask mask = {stored.size, std::vector<uint16_t>(stored.values.size())};
  for (size_t i = 0; i < stored.values.size(); ++i) {
    const int32_t value = stored.values[i];
    if (i > 0 && value == stored.values[i - 1]) {
      mask.classes[i] = mask.classes[i - 1];
      continue;
    }
    if (IsColourValue(value) && !index.masks_by_colour()) return StrayColours(path);
    const std::optional<int32_t> key = KeyOfPixel(value, stored.ColourOf(value), index);
    const int place = key ? PlaceIn(index.mask_values(), *key) : index.mask_values_size();
    mask.classes[i] = place < index.mask_values_size() ? place : Mask::kIgnored;
  }
  return mask;
}

}  // namespace octavo
