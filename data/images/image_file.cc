#include "data/images/image_file.h"

#include <libexif/exif-data.h>

#include <cstring>

#include "base/tensor.h"
#include "base/text.h"

namespace octavo {
namespace {

// From 1 to 8.
int OrientationOf(std::string_view exif) {
  if (exif.empty()) return 1;
  const std::string marked = std::string("Exif\0\0", 6).append(exif);
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const uint8_t*>(marked.data()), marked.size()),
      exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

void TurnUpright(const Picture& stored, int orientation, Picture& out) {
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  for (int y = 0; y < out.whole().height; ++y) {
    for (int x = 0; x < out.whole().width; ++x) {
      const auto [column, row] = orientation > 4 ? std::pair(y, x) : std::pair(x, y);
      std::memcpy(out.At(x, y),
                  stored.At(from_right ? stored.whole().width - 1 - column : column,
                            from_bottom ? stored.whole().height - 1 - row : row),
                  out.channels());
    }
  }
}

}  // namespace

ImageFormat FormatOf(std::string_view start) {
  using std::string_view_literals::operator""sv;
  if (start.starts_with("\xFF\xD8\xFF")) return ImageFormat::kJpeg;
  if (start.starts_with("\x89PNG")) return ImageFormat::kPng;
  const std::pair<size_t, std::string_view> others[] = {
      {0, "GIF8"},     {0, "II*\0"sv},  {0, "MM\0*"sv}, {8, "WEBP"}, {4, "ftyphei"},
      {4, "ftypmif1"}, {4, "ftypavif"}, {4, "jP  "},    {4, "JXL "}};
  for (const auto& [at, mark] : others) {
    if (at < start.size() && start.substr(at).starts_with(mark)) return ImageFormat::kOther;
  }
  const bool bmp = start.starts_with("BM") && start.find('\0') != std::string_view::npos;
  return bmp ? ImageFormat::kOther : ImageFormat::kNone;
}

absl::StatusOr<ImageFile> ImageFile::Open(const ImagePlace& place, std::string& buffer,
                                          PixelForm form) {
  constexpr int64_t kLargestFile = int64_t{1} << 30;
  ASSIGN_OR_RETURN(const InputFile input,
                   InputFile::Open(place.archive.empty() ? place.path : place.archive));
  const Path& path = place.path;
  const int64_t bytes = place.archive.empty() ? input.size() : place.bytes;
  if (bytes > kLargestFile)
    return BadInput("%s: it is over the limit of %s for an image. Shrink or remove it.",
                    path.string(), ByteSize(kLargestFile));
  RETURN_IF_ERROR(input.Read(place.offset, bytes, buffer));
  const ImageFormat format = FormatOf(buffer);
  if (format == ImageFormat::kNone || format == ImageFormat::kOther) {
    return BadInput("%s: it is %s. Convert it to JPEG or PNG, or remove it.", path.string(),
                    buffer.empty()                  ? "empty"
                    : format == ImageFormat::kOther ? "in a format that octavo does not read"
                                                    : "not a JPEG or PNG image");
  }
  if (form == PixelForm::kStored && format == ImageFormat::kJpeg)
    return BadInput("%s: it is a JPEG file, which blurs the values of a mask. Save masks as PNG.",
                    path.string());
  ImageFile file;
  file.path_ = path;
  file.decoder_ =
      format == ImageFormat::kJpeg ? NewJpegDecoder(buffer) : NewPngDecoder(buffer, form);
  const absl::StatusOr<Decoder::Header> header = file.decoder_->ReadHeader();
  RETURN_IF_ERROR(At(path.native(), header.status()));
  if (header->size.pixels() > kMostPixels) {
    return BadInput("%s: it claims %dx%d pixels, past the limit of %s. Shrink or remove it.",
                    path.string(), header->size.width, header->size.height,
                    WithCommas(kMostPixels));
  }
  file.stored_ = header->size;
  file.orientation_ = OrientationOf(header->exif);
  file.most_reduction_ = header->most_reduction;
  file.is_png_ = format == ImageFormat::kPng;
  file.bits_ = header->bits;
  file.palette_ = header->palette;
  return file;
}

Size ImageFile::Reduced() const {
  return {static_cast<int>(CeilDivide(stored_.width, reduction_)),
          static_cast<int>(CeilDivide(stored_.height, reduction_))};
}

Size ImageFile::Reduce(double spare) {
  while (2 * reduction_ <= std::min<double>(spare, most_reduction_)) reduction_ *= 2;
  return Upright(Reduced());
}

absl::Status ImageFile::Decode(Rect part, Picture& out) {
  if (orientation_ == 1) return At(path_.native(), decoder_->Decode(reduction_, part, out));
  thread_local Picture stored;
  RETURN_IF_ERROR(At(path_.native(), decoder_->Decode(reduction_, AllOf(Reduced()), stored)));
  out.Reset(Upright(Reduced()), stored.channels());
  TurnUpright(stored, orientation_, out);
  return absl::OkStatus();
}

}  // namespace octavo
