// The memory that a .tflite model takes in TFLite Micro, with its reference kernels.
#pragma once

#include <cstdint>
#include <string>

namespace octavo {

struct Footprint {
  std::string Text() const;

  int64_t flash_bytes = 0;  // Of the model alone.
  // What the interpreter keeps, where pointers have 64 bits. With 32 it is less.
  int64_t arena_bytes = 0;
  // What to give it: it needs more while it plans, and faster kernels need working space.
  int64_t arena_to_reserve = 0;
};

// `file` must be valid.
Footprint FootprintOf(const std::string& file);

}  // namespace octavo
