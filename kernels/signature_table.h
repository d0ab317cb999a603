#pragma once

#include "kernels/signature.h"

namespace octavo {

// Of every kernel that a step may hold.
Signatures SignatureTable();

}  // namespace octavo
