#pragma once

namespace octavo {

// The seconds that this thread has spent inside oneDNN.
inline thread_local double library_seconds = 0;

}  // namespace octavo
