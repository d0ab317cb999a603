#pragma once

// Marks a function or lambda that runs on the host and on a GPU alike.
#ifdef __CUDACC__
#define OCTAVO_PORTABLE __host__ __device__
#else
#define OCTAVO_PORTABLE
#endif
