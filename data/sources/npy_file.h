#pragma once

#include <string>

#include "base/files.h"
#include "base/tensor.h"

namespace octavo {

// An array in NumPy's format, mapped into memory: of truth values, integers, floats or text, in
// either byte order and either order of axes. Elements count in row-major order.
class NpyFile {
 public:
  // A file, or an array of an archive: see npz.h. Errors name it.
  static absl::StatusOr<NpyFile> Open(const Path& path);

  const Shape& shape() const { return shape_; }
  // As NumPy prints it, such as "float32".
  std::string dtype() const;
  bool is_text() const { return kind_ == 'U' || kind_ == 'S'; }
  const MappedFile& file() const { return file_; }

  // `count` elements from `first` on. Bytes are for an array of whole numbers from 0 to 255.
  void Read(int64_t first, int64_t count, uint8_t* out) const;
  void Read(int64_t first, int64_t count, double* out) const;
  double Number(int64_t element) const { return NumberAt(Address(element)); }
  // Empty if it is no valid text.
  std::string Text(int64_t element) const;

 private:
  absl::Status ParseHeader();
  const char* Address(int64_t element) const;
  double NumberAt(const char* address) const;

  MappedFile file_;
  const char* values_ = nullptr;
  Shape shape_;
  char kind_ = 0;
  int64_t width_ = 0;  // Of an element, in bytes.
  bool big_endian_ = false, column_major_ = false;
};

}  // namespace octavo
