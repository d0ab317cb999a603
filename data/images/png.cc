#include <png.h>

#include <string>

#include "data/images/decoder.h"

namespace octavo {
namespace {

class PngDecoder final : public Decoder {
 public:
  PngDecoder(std::string_view file, PixelForm form)
      : unread_(file),
        form_(form),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, Fail,
                                    [](png_structp, const char*) {})),
        info_(png_create_info_struct(png_)) {
    png_set_read_fn(png_, this, Read);
  }
  ~PngDecoder() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  absl::StatusOr<Header> ReadHeader() override {
    if (setjmp(png_jmpbuf(png_)) != 0) return Failure();
    png_read_info(png_, info_);
    png_uint_32 length = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png_, info_, &length, &exif);
    return Header{.size = size(),
                  .exif = {reinterpret_cast<const char*>(exif), length},
                  .bits = png_get_bit_depth(png_, info_),
                  .palette = Palette()};
  }

  absl::Status Decode(int /*reduction*/, Rect /*part*/, Picture& out) override {
    if (setjmp(png_jmpbuf(png_)) != 0) return Failure();
    (form_ == PixelForm::kStored ? png_set_packing : png_set_expand)(png_);
    (form_ == PixelForm::kStored ? png_set_strip_alpha
     : form_ == PixelForm::kWide ? png_set_expand_16
                                 : png_set_strip_16)(png_);
    ReadRows(out);
    return absl::OkStatus();
  }

 private:
  Size size() const {
    return {static_cast<int>(png_get_image_width(png_, info_)),
            static_cast<int>(png_get_image_height(png_, info_))};
  }

  std::vector<Rgb> Palette() const {
    png_colorp colours = nullptr;
    int count = 0;
    if (png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE)
      png_get_PLTE(png_, info_, &colours, &count);
    std::vector<Rgb> palette(count);
    for (int i = 0; i < count; ++i)
      palette[i] = {colours[i].red, colours[i].green, colours[i].blue};
    return palette;
  }

  void ReadRows(Picture& out) {
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    out.Reset(size(), png_get_channels(png_, info_) * png_get_bit_depth(png_, info_) / 8);
    for (int pass = 0; pass < passes; ++pass) {
      for (int y = 0; y < out.whole().height; ++y) png_read_row(png_, out.At(0, y), nullptr);
    }
  }

  absl::Status Failure() const {
    return BadInput("it is a PNG file that cannot be decoded (%s). Replace or remove it.", cause_);
  }

  static void Read(png_structp png, png_bytep to, size_t count) {
    std::string_view& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "it is cut short");
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(to), count));
  }

  [[noreturn]] static void Fail(png_structp png, const char* cause) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->cause_ = cause;
    png_longjmp(png, 1);
  }

  std::string_view unread_;
  PixelForm form_;
  std::string cause_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

std::unique_ptr<Decoder> NewPngDecoder(std::string_view file, PixelForm form) {
  return std::make_unique<PngDecoder>(file, form);
}

}  // namespace octavo
