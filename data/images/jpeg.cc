// Each of these needs the one before.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <algorithm>
#include <csetjmp>

#include "data/images/decoder.h"

namespace octavo {
namespace {

class JpegDecoder final : public Decoder {
 public:
  explicit JpegDecoder(std::string_view file) : file_(file) {
    jpeg_.err = jpeg_std_error(&errors_);
    errors_.error_exit = Fail;
    errors_.emit_message = Remark;
    jpeg_.client_data = this;
    jpeg_create_decompress(&jpeg_);
    progress_.progress_monitor = CountScans;
    jpeg_.progress = &progress_;
  }
  ~JpegDecoder() override { jpeg_destroy_decompress(&jpeg_); }

  absl::StatusOr<Header> ReadHeader() override {
    if (setjmp(on_failure_) != 0) return Failure();
    jpeg_mem_src(&jpeg_, reinterpret_cast<const uint8_t*>(file_.data()), file_.size());
    jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(&jpeg_, TRUE);
    return Header{
        {static_cast<int>(jpeg_.image_width), static_cast<int>(jpeg_.image_height)}, Exif(), 8};
  }

  absl::Status Decode(int reduction, Rect part, Picture& out) override {
    if (setjmp(on_failure_) != 0) return Failure();
    jpeg_.scale_num = 1;
    jpeg_.scale_denom = reduction;
    jpeg_start_decompress(&jpeg_);
    ReadRows(part, out);
    if (jpeg_.out_color_space == JCS_CMYK) InkToLight(out);
    return absl::OkStatus();
  }

 private:
  std::string_view Exif() const {
    constexpr std::string_view kMark("Exif\0\0", 6);
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr;
         marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(kMark)) return data.substr(kMark.size());
    }
    return {};
  }

  void ReadRows(Rect part, Picture& out) {
    // Chroma is interpolated differently at the edges of a crop.
    constexpr int kMargin = 4;
    const Size whole = {static_cast<int>(jpeg_.output_width),
                        static_cast<int>(jpeg_.output_height)};
    JDIMENSION left = std::max(0, part.left - kMargin);
    JDIMENSION width = std::min(whole.width, part.right + kMargin) - left;
    jpeg_crop_scanline(&jpeg_, &left, &width);
    // A file that may be cut short is read to its end, wherever the part lies.
    if (!file_.ends_with("\xFF\xD9")) part.bottom = whole.height;
    out.Reset(whole,
              {static_cast<int>(left), part.top, static_cast<int>(left + width), part.bottom},
              jpeg_.output_components);
    if (part.top > 0) jpeg_skip_scanlines(&jpeg_, part.top);
    for (int y = part.top; y < part.bottom; ++y) {
      JSAMPROW row = out.At(out.held().left, y);
      jpeg_read_scanlines(&jpeg_, &row, 1);
    }
  }

  // Inks are stored inverted, as Adobe's programs write them.
  static void InkToLight(Picture& picture) {
    for (uint8_t *pixel = picture.data(), *end = pixel + picture.bytes(); pixel < end; pixel += 4) {
      for (int c = 0; c < 3; ++c) pixel[c] = (pixel[c] * pixel[3] + 127) / 255;
      pixel[3] = UINT8_MAX;
    }
  }

  absl::Status Failure() {
    char cause[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), cause);
    return BadInput("it is a JPEG file that cannot be decoded (%s). Replace or remove it.", cause);
  }

  static JpegDecoder& Of(j_common_ptr jpeg) {
    return *static_cast<JpegDecoder*>(jpeg->client_data);
  }
  [[noreturn]] static void Fail(j_common_ptr jpeg) { std::longjmp(Of(jpeg).on_failure_, 1); }

  // libjpeg only warns where it makes pixels up.
  static void Remark(j_common_ptr jpeg, int /*level*/) {
    for (const int code : {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE, JWRN_MUST_RESYNC}) {
      if (jpeg->err->msg_code == code) Fail(jpeg);
    }
  }

  // Each scan is a pass over the image, and takes only a few bytes of the file.
  static void CountScans(j_common_ptr jpeg) {
    constexpr int kMostScans = 500;
    if (Of(jpeg).jpeg_.input_scan_number > kMostScans)
      ERREXIT1(jpeg, JERR_BAD_SCAN_SCRIPT, kMostScans);
  }

  std::string_view file_;
  jpeg_decompress_struct jpeg_ = {};
  jpeg_error_mgr errors_ = {};
  jpeg_progress_mgr progress_ = {};
  std::jmp_buf on_failure_ = {};
};

}  // namespace

std::unique_ptr<Decoder> NewJpegDecoder(std::string_view file) {
  return std::make_unique<JpegDecoder>(file);
}

}  // namespace octavo
