// The calls of NVIDIA's driver that must succeed for cuDNN to finish a plan that it has compiled.
// Every other call fails as in NVIDIA's stub: see CMakeLists.txt. No plan can be executed.

static int any_handle;

int cuLibraryLoadData(void** library) {
  *library = &any_handle;
  return 0;
}

int cuLibraryGetKernel(void** kernel) {
  *kernel = &any_handle;
  return 0;
}

int cuLibraryUnload(void) { return 0; }
