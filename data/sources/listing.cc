#include "data/sources/listing.h"

#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "data/dataset.h"
#include "data/images/image_file.h"

namespace octavo {
namespace {

// A file is opened only if its name does not tell.
ImageFormat ListedFormat(const Path& path) {
  static const std::set<std::string> kOthers = {".arw", ".avif", ".bmp", ".cr2",  ".cr3",  ".dcm",
                                                ".dng", ".exr",  ".gif", ".heic", ".heif", ".jp2",
                                                ".jxl", ".nef",  ".pbm", ".pgm",  ".pnm",  ".ppm",
                                                ".psd", ".svg",  ".tga", ".tif",  ".tiff", ".webp"};
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  if (extension == ".jpg" || extension == ".jpeg") return ImageFormat::kJpeg;
  if (extension == ".png") return ImageFormat::kPng;
  const absl::StatusOr<InputFile> file = InputFile::Open(path);
  std::string start;
  if (file.ok()) file->Read(0, std::min<int64_t>(file->size(), 16), start).IgnoreError();
  const ImageFormat format = FormatOf(start);
  return format == ImageFormat::kNone && kOthers.contains(extension) ? ImageFormat::kOther : format;
}

// Empty if it has none.
std::string WithoutFirstFolder(const std::string& path) {
  const size_t slash = path.find('/');
  return slash == std::string::npos ? "" : path.substr(slash + 1);
}

class Lister {
 public:
  explicit Lister(DataVersion version) : once_(version != DataVersion::kFirst) {}

  // Links come last, so that a folder keeps its own name where it has one.
  absl::Status List(const Path& folder) {
    RETURN_IF_ERROR(Walk(folder, ""));
    while (!links_.empty()) {
      const auto link = links_.extract(links_.begin());
      RETURN_IF_ERROR(Walk(link.mapped(), link.key()));
    }
    return absl::OkStatus();
  }

  std::vector<ListedImage> images;

 private:
  absl::Status Walk(const Path& folder, const std::string& prefix) {
    struct stat info = {};
    stat(folder.c_str(), &info);
    const std::pair place(info.st_dev, info.st_ino);
    if (!entered_.insert(place).second) return absl::OkStatus();
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      const std::string name = entry->path().filename();
      if (!IsHidden(name)) RETURN_IF_ERROR(Visit(entry->path(), prefix + name));
    }
    if (!once_) entered_.erase(place);
    return error ? BadInput("Cannot list %s: %s. Check the path.", folder.string(), error.message())
                 : absl::OkStatus();
  }

  absl::Status Visit(const Path& path, const std::string& name) {
    struct stat info = {};
    const bool exists = stat(path.c_str(), &info) == 0;
    if (exists && S_ISDIR(info.st_mode)) {
      std::error_code error;
      if (!once_ || !std::filesystem::is_symlink(path, error)) return Walk(path, name + "/");
      links_[name + "/"] = path;
      return absl::OkStatus();
    }
    // A broken link without an extension may have been a whole class.
    const bool lost_folder = !exists && !path.has_extension();
    const ImageFormat format = lost_folder ? ImageFormat::kJpeg : ListedFormat(path);
    if (format != ImageFormat::kNone)
      images.push_back({name, info.st_size, format == ImageFormat::kOther});
    if (std::ssize(images) <= Dataset::kMostSamples) return absl::OkStatus();
    return BadInput("%s is past the limit of %s. Split the folder.", path.string(),
                    Counted(Dataset::kMostSamples, "image"));
  }

  bool once_;  // Or else under each name that it has, unless that lies within itself.
  std::set<std::pair<dev_t, ino_t>> entered_;
  std::map<std::string, Path> links_;  // To folders, by the prefix of their images.
};

}  // namespace

bool IsHidden(const std::string& name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir" || name == "__pycache__";
}

absl::StatusOr<std::vector<ListedImage>> ListImages(const Path& folder, DataVersion version) {
  Lister lister(version);
  RETURN_IF_ERROR(lister.List(folder));
  if (lister.images.empty())
    return BadInput("%s holds no JPEG or PNG images. Check the path.", folder.string());
  std::ranges::sort(lister.images, {}, &ListedImage::name);
  return std::move(lister.images);
}

ImageFinder::ImageFinder(std::vector<ListedImage> images) : images_(std::move(images)) {
  for (int64_t i = 0; i < std::ssize(images_); ++i) {
    const std::string path = Composed(images_[i].name);
    by_path_[path] = i;
    for (std::string ending = path; !ending.empty(); ending = WithoutFirstFolder(ending)) {
      for (const std::string& key : {ending, Path(ending).replace_extension().string()}) {
        const auto [entry, is_new] = by_ending_.try_emplace(key, i);
        if (entry->second != i) entry->second = kAmbiguous;
      }
    }
  }
}

const ListedImage* ImageFinder::Find(std::string name) const {
  std::ranges::replace(name, '\\', '/');
  for (name = Composed(name); !name.empty(); name = WithoutFirstFolder(name)) {
    if (const auto whole = by_path_.find(name); whole != by_path_.end())
      return &images_[whole->second];
    if (const auto ending = by_ending_.find(name); ending != by_ending_.end())
      return ending->second == kAmbiguous ? nullptr : &images_[ending->second];
  }
  return nullptr;
}

absl::Status CheckListed(const Path& folder, const std::vector<ListedImage>& images) {
  std::vector<std::string> foreign, empty;
  for (const ListedImage& image : images) {
    if (image.foreign || image.bytes == 0) (image.foreign ? foreign : empty).push_back(image.name);
  }
  if (foreign.empty() && empty.empty()) return absl::OkStatus();
  const std::string cause =
      foreign.empty() ? "empty files or broken links: " + Listed(empty) + ". Replace or remove them"
                      : "images in formats that octavo does not read: " + Listed(foreign) +
                            ". Convert them to JPEG or PNG";
  return BadInput("%s holds %s, or set data.on_error to skip.", folder.string(), cause);
}

}  // namespace octavo
