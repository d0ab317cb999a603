// Images, each with its boxes in an XML file.
#include <map>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "data/labels/classes.h"
#include "data/sources/boxed_images.h"
#include "data/sources/text_lines.h"
#include "data/sources/voc_file.h"

namespace octavo {
namespace {

absl::StatusOr<std::vector<Path>> XmlFilesOf(const pb::Source::Voc& spec) {
  std::vector<Path> files = EntriesOf(spec.annotations());
  std::erase_if(files, [](const Path& path) { return !IsXml(path) || IsHidden(path.filename()); });
  if (files.empty()) return BadInput("%s holds no XML files. Check the path.", spec.annotations());
  if (!spec.has_list()) return files;
  std::map<std::string, Path> by_stem;
  for (const Path& file : files) by_stem[Composed(file.stem())] = file;
  ASSIGN_OR_RETURN(const std::vector<std::string> lines, ReadLines(spec.list()));
  files.clear();
  for (size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].empty()) continue;
    auto found = by_stem.find(Composed(lines[i]));
    if (found == by_stem.end()) found = by_stem.find(Composed(Path(lines[i]).stem()));
    if (found == by_stem.end())
      return BadInput("%s:%d: %s has no XML file for %s. Add it, or remove the line.", spec.list(),
                      i + 1, spec.annotations(), Shown(lines[i]));
    files.push_back(found->second);
  }
  return files;
}

int OriginOf(const pb::Source::Voc& spec, const std::vector<VocFile>& files) {
  const auto counts_from_zero = [](const VocFile& file) {
    return file.is_from_labelling_tool ||
           std::ranges::any_of(file.objects, [](const VocFile::Object& object) {
             return object.left == 0 || object.top == 0;
           });
  };
  if (spec.has_origin()) return spec.origin();
  return std::ranges::any_of(files, counts_from_zero) ? 0 : 1;
}

// The classes are in the order of their names.
BoxedSet AsBoxedSet(const std::vector<VocFile>& files, const std::vector<ListedImage>& images,
                    int origin, DataVersion version) {
  ClassCollector collector(version);
  pb::Index labels;
  for (const VocFile& file : files) {
    for (const VocFile::Object& object : file.objects)
      labels.add_labels(collector.Add(object.name));
  }
  std::move(collector).Finish(labels);
  BoxedSet set;
  for (const std::string& name : labels.classes())
    set.categories.push_back({absl::StrCat(set.categories.size() + 1), name, name});
  auto label = labels.labels().begin();
  for (size_t i = 0; i < files.size(); ++i) {
    set.images.push_back(
        {AsJsonText(images[i].name), images[i].name, files[i].width, files[i].height});
    for (const VocFile::Object& object : files[i].objects) {
      const auto [left, right] = std::minmax({object.left - origin, object.right});
      const auto [top, bottom] = std::minmax({object.top - origin, object.bottom});
      const Box box = {left, top, right - left, bottom - top};
      set.images.back().annotations.push_back(
          {box, static_cast<int32_t>(*label++), object.difficult});
    }
  }
  return set;
}

absl::StatusOr<pb::Index> ScanVoc(const pb::Source::Voc& spec, const DataContext& context) {
  ASSIGN_OR_RETURN(const std::vector<Path> paths, XmlFilesOf(spec));
  ASSIGN_OR_RETURN(std::vector<ListedImage> all, ListImages(spec.images()));
  const int64_t without_file = spec.has_list() ? 0 : std::ssize(all) - std::ssize(paths);
  const ImageFinder finder(std::move(all));
  std::vector<VocFile> files;
  std::vector<ListedImage> images;
  for (const Path& path : paths) {
    ASSIGN_OR_RETURN(VocFile file, VocFile::Read(path));
    // The name inside a file is often that from before the image was renamed.
    const ListedImage* image = finder.Find(path.stem());
    if (image == nullptr) image = finder.Find(file.image);
    if (image == nullptr && context.skip) continue;
    if (image == nullptr)
      return BadInput(
          "%s has no image of its own name in %s, nor one called %s. Put it there, or set "
          "data.on_error to skip.",
          path.string(), spec.images(), Shown(file.image));
    images.push_back(*image);
    files.push_back(std::move(file));
  }
  if (!context.skip) RETURN_IF_ERROR(CheckListed(spec.images(), images));
  const BoxedSet set = AsBoxedSet(files, images, OriginOf(spec, files), context.version);
  if (set.categories.empty())
    return BadInput("%s has no box to learn from, for the images of %s. Check both.",
                    spec.annotations(), spec.images());
  pb::Index index = IndexOfImages(spec.images(), images, context);
  if (without_file > 0)
    index.add_notices(absl::StrFormat("%s has %s without an XML file. Such images are left out.",
                                      spec.images(), Counted(without_file, "image")));
  AddBoxesTo(index, set, context);
  return index;
}

}  // namespace

absl::StatusOr<DatasetPtr> OpenVoc(const pb::Source::Voc& spec, const DataContext& context) {
  const absl::StatusOr<IndexPtr> index = context.Index([&] { return ScanVoc(spec, context); });
  RETURN_IF_ERROR(context.Blame("voc", index.status()));
  return std::make_shared<BoxedImages>(spec.images(), *index);
}

}  // namespace octavo
