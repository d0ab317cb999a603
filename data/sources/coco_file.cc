#include "data/sources/coco_file.h"

#include <deque>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>
#include <unordered_map>

#include "absl/strings/numbers.h"
#include "base/text.h"
#include "data/dataset.h"
#include "data/sources/coco_outline.h"

namespace octavo {
namespace {

using CocoJson = nlohmann::json;

const CocoJson& FieldOf(const CocoJson& entry, const char* key) {
  static const CocoJson kAbsent;
  const auto field = entry.find(key);
  return field == entry.end() ? kAbsent : *field;
}

// Some tools write numbers as strings. NaN if it is neither.
double NumberOf(const CocoJson& value) {
  double number = NAN;
  if (value.is_number()) return value.get<double>();
  return value.is_string() && absl::SimpleAtod(value.get<std::string>(), &number) ? number : NAN;
}

// Entries by their ids, which annotations may name before the file lists them. 1, 1.0 and "1" are
// one id.
template <class Entry>
class ById {
 public:
  absl::StatusOr<int32_t> Place(const CocoJson& entry, const char* key) {
    const CocoJson& id = FieldOf(entry, key);
    if (!id.is_number() && !id.is_string())
      return BadInput("it has no '%s'. Give it a number or a string.", key);
    const std::string text = id.is_string()         ? id.get<std::string>()
                             : id.is_number_float() ? absl::StrFormat("%.17g", id.get<double>())
                                                    : id.dump();
    const auto [place, is_new] = places_.try_emplace(text, entries_.size());
    if (is_new) entries_.push_back({.id = id.dump()});
    return place->second;
  }
  Entry& operator[](int32_t place) { return entries_[place]; }
  int64_t size() const { return std::ssize(entries_); }

  // For an entry of the file's own list.
  absl::StatusOr<Entry*> Define(const CocoJson& entry, const char* name_key) {
    ASSIGN_OR_RETURN(const int32_t place, Place(entry, "id"));
    const CocoJson& name = FieldOf(entry, name_key);
    Entry& defined = entries_[place];
    if (!defined.name.empty())
      return BadInput("'%s' has that id too. Give each its own.", Shown(defined.name));
    defined.id = entry["id"].dump();
    defined.name = name.is_string() ? name.get<std::string>() : name.is_number() ? name.dump() : "";
    if (defined.name.empty()) return BadInput("it has no '%s'. Add that.", name_key);
    return &defined;
  }

  absl::Status CheckDefined(const char* key, const char* list) const {
    for (const Entry& entry : entries_) {
      if (entry.name.empty())
        return BadInput(
            "%s: its %s is %s, which '%s' does not have. Add it there, or remove the annotation.",
            entry.first_annotation, key, Shown(entry.id), list);
    }
    return absl::OkStatus();
  }

  // Moves the entries out in the order of their ids, and returns the new place of each.
  std::vector<int32_t> SortInto(std::vector<Entry>& sorted) {
    std::vector<CocoJson> ids;
    ids.reserve(entries_.size());
    for (const Entry& entry : entries_) ids.push_back(CocoJson::parse(entry.id));
    std::vector<int32_t> order(ids.size()), places(ids.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [&](int32_t a, int32_t b) { return ids[a] < ids[b]; });
    for (const int32_t old : order) {
      places[old] = static_cast<int32_t>(sorted.size());
      sorted.push_back(std::move(entries_[old]));
    }
    return places;
  }

 private:
  std::unordered_map<std::string, int32_t> places_;
  std::vector<Entry> entries_;
};

class CocoReader {
 public:
  explicit CocoReader(CocoMasks masks) : masks_(masks) {}

  absl::StatusOr<BoxedSet> Read(const Path& path) && {
    std::ifstream stream(path);
    absl::Status status;
    const auto keeps = [&](int depth, CocoJson::parse_event_t event, const CocoJson& parsed) {
      if (status.ok()) status = See(depth, event, parsed);
      if (!status.ok()) stream.seekg(0, std::ios::end);
      return event == CocoJson::parse_event_t::key
                 ? (depth > 1 ? field_is_wanted_ : IsWanted())
                 : depth != 2 || event == CocoJson::parse_event_t::object_start;
    };
    try {
      const CocoJson rest = CocoJson::parse(stream, keeps);
    } catch (const CocoJson::exception& error) {
      const std::string what = error.what();
      status.Update(
          BadInput("it is not JSON: %s. Fix it there, or save it again, whole and as UTF-8.",
                   Shown(what.substr(what.find(' ') + 1), 200)));
    }
    RETURN_IF_ERROR(status);
    RETURN_IF_ERROR(images_.CheckDefined("image_id", "images"));
    RETURN_IF_ERROR(categories_.CheckDefined("category_id", "categories"));
    if (images_.size() == 0) return NotCoco();
    RETURN_IF_ERROR(DrawMasks());
    BoxedSet file;
    images_.SortInto(file.images);
    const std::vector<int32_t> places = categories_.SortInto(file.categories);
    for (BoxedSet::Image& image : file.images) {
      for (Annotation& annotation : image.annotations) annotation.label = places[annotation.label];
    }
    return file;
  }

 private:
  static constexpr int kMostDepth = 64, kMostParts = 1000;
  static constexpr size_t kMostBoxes = 10'000;  // Of an image.

  static absl::Status NotCoco() {
    return BadInput(
        "it has no list of 'images'. Name a COCO file, which has 'images', 'annotations' and "
        "'categories'.");
  }
  bool IsWanted() const {
    return list_ == "images" || list_ == "annotations" || list_ == "categories";
  }

  // The file may state the size of an image after its annotations.
  absl::Status DrawMasks() {
    for (; !outlines_.empty(); outlines_.pop_front()) {
      const auto& [place, annotation, outline] = outlines_.front();
      BoxedSet::Image& image = images_[place];
      absl::StatusOr<PixelRuns> mask = outline.Drawn(image.width, image.height);
      RETURN_IF_ERROR(At(annotation, mask.status()));
      image.masks.push_back(*std::move(mask));
    }
    return absl::OkStatus();
  }

  static bool IsWantedField(const CocoJson& key) {
    static const std::set<CocoJson> kFields = {
        "bbox", "category_id", "file_name", "height", "id", "image_id", "iscrowd", "name", "width"};
    return kFields.contains(key);
  }

  absl::Status See(int depth, CocoJson::parse_event_t event, const CocoJson& parsed) {
    using Event = CocoJson::parse_event_t;
    if (depth == 0 && event == Event::array_start) return NotCoco();
    if (depth > kMostDepth)
      return BadInput("it nests past the limit of %d levels. Name a COCO file.", kMostDepth);
    if (depth == 1 && event == Event::key) {
      list_ = parsed.get<std::string>();
      count_ = 0;
    }
    if (depth == 3 && event == Event::key) {
      is_in_mask_ = masks_ != CocoMasks::kUnread && parsed == "segmentation";
      field_is_wanted_ = is_in_mask_ || IsWantedField(parsed);
    }
    // The parser takes quadratic time over a long list of objects that it keeps.
    const bool counts =
        field_is_wanted_ && IsWanted() && (!is_in_mask_ || event == Event::object_start);
    parts_ = depth > 2 ? parts_ + static_cast<int>(counts) : 0;
    if (parts_ > kMostParts) {
      return BadInput(
          "entry %d of '%s' has over %s values in its ids, names, sizes and bbox. Name a COCO "
          "file.",
          count_ + 1, list_, WithCommas(kMostParts));
    }
    if (depth != 2 || !IsWanted() || event == Event::object_start) return absl::OkStatus();
    if (event != Event::object_end)
      return BadInput("'%s' is not a list of objects. Make it one.", list_);
    ++count_;
    const absl::Status status = list_ == "annotations" ? AddAnnotation(parsed)
                                : list_ == "images"    ? AddImage(parsed)
                                                    : categories_.Define(parsed, "name").status();
    return status.ok() ? status : At(NameOf(parsed), status);
  }

  // "annotation 17" by its id, or else "annotation number 3".
  std::string NameOf(const CocoJson& entry) const {
    const CocoJson& id = FieldOf(entry, "id");
    return absl::StrCat(list_ == "categories" ? "category" : list_.substr(0, list_.size() - 1), " ",
                        id.is_null() ? absl::StrCat("number ", count_) : Shown(id.dump()));
  }

  absl::Status AddImage(const CocoJson& entry) {
    ASSIGN_OR_RETURN(BoxedSet::Image * image, images_.Define(entry, "file_name"));
    std::ranges::replace(image->name, '\\', '/');
    const auto side = [&](const char* key) {
      const double pixels = NumberOf(FieldOf(entry, key));
      return pixels > 0 && pixels < INT32_MAX ? static_cast<int>(pixels) : 0;
    };
    image->width = side("width");
    image->height = side("height");
    return images_.size() <= Dataset::kMostSamples
               ? absl::OkStatus()
               : BadInput("it is past the limit of %s. Split the file.",
                          Counted(Dataset::kMostSamples, "image"));
  }

  absl::Status AddAnnotation(const CocoJson& entry) {
    const CocoJson &bbox = FieldOf(entry, "bbox"), &crowd = FieldOf(entry, "iscrowd");
    if (!bbox.is_array() || bbox.size() != 4 ||
        !std::all_of(bbox.begin(), bbox.end(),
                     [](const CocoJson& value) { return std::abs(NumberOf(value)) < 1e9; }))
      return BadInput("its bbox is %s. Give [left, top, width, height] in pixels.",
                      bbox.is_null() ? "missing" : Shown(bbox.dump()));
    ASSIGN_OR_RETURN(const int32_t label, categories_.Place(entry, "category_id"));
    ASSIGN_OR_RETURN(const int32_t place, images_.Place(entry, "image_id"));
    BoxedSet::Image& image = images_[place];
    for (std::string* first : {&image.first_annotation, &categories_[label].first_annotation}) {
      if (first->empty()) *first = NameOf(entry);
    }
    const CocoJson& segmentation = FieldOf(entry, "segmentation");
    const bool is_skipped = masks_ == CocoMasks::kOptional && segmentation.empty();
    if (masks_ != CocoMasks::kUnread) {
      ASSIGN_OR_RETURN(CocoOutline outline,
                       is_skipped ? CocoOutline() : CocoOutline::Of(segmentation));
      outlines_.push_back({place, NameOf(entry), std::move(outline)});
    }
    image.annotations.push_back(
        {{NumberOf(bbox[0]), NumberOf(bbox[1]), NumberOf(bbox[2]), NumberOf(bbox[3])},
         label,
         is_skipped || crowd == true || NumberOf(crowd) > 0});
    return image.annotations.size() <= kMostBoxes
               ? absl::OkStatus()
               : BadInput("its image is past the limit of %s. Cut it into tiles.",
                          Counted(kMostBoxes, "annotation"));
  }

  struct UndrawnMask {
    int32_t image;
    std::string annotation;
    CocoOutline outline;
  };

  CocoMasks masks_;
  std::deque<UndrawnMask> outlines_;
  std::string list_;   // That is being read.
  int64_t count_ = 0;  // Of its entries so far.
  bool field_is_wanted_ = false, is_in_mask_ = false;
  int parts_ = 0;  // In the wanted fields of the entry that is being read.
  ById<BoxedSet::Image> images_;
  ById<BoxedSet::Category> categories_;
};

}  // namespace

absl::StatusOr<BoxedSet> ReadCocoFile(const Path& path, CocoMasks masks) {
  RETURN_IF_ERROR(InputFile::Open(path).status());
  absl::StatusOr<BoxedSet> file = CocoReader(masks).Read(path);
  return file.ok() ? std::move(file) : At(path.string(), file.status());
}

}  // namespace octavo
