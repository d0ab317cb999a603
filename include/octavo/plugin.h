/* Custom ops for octavo. A plug-in is a shared library that defines octavo_plugin(); it needs
 * nothing but this header. See examples/snake.
 *
 * Tensors are float32 and row-major. An activation is [samples, features] or
 * [samples, height, width, channels]. An op runs on the CPU, and on several threads at once: it
 * must keep no state, treat each sample alone, and give the same result every time. */
#ifndef OCTAVO_PLUGIN_H_
#define OCTAVO_PLUGIN_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OCTAVO_PLUGIN_ABI 1
#define OCTAVO_MAX_RANK 4
#define OCTAVO_MAX_PARAMETERS 8

typedef struct OctavoShape {
  int32_t rank;
  int64_t sizes[OCTAVO_MAX_RANK];
} OctavoShape;

/* A trainable tensor of at most three axes, stored as "<layer>.<name>". It starts as `mean` plus
 * noise that is uniform within `spread` of zero. */
typedef struct OctavoParameter {
  const char* name;
  OctavoShape shape;
  float mean, spread;
} OctavoParameter;

typedef struct OctavoLayout {
  OctavoShape output;
  int32_t parameter_count;
  OctavoParameter parameters[OCTAVO_MAX_PARAMETERS];
} OctavoLayout;

typedef struct OctavoTensor {
  OctavoShape shape;
  const float* data;
} OctavoTensor;

/* A number that a job may set, with its default. */
typedef struct OctavoSetting {
  const char* name;
  double value;
} OctavoSetting;

/* What the forward pass and the gradient work on. */
typedef struct OctavoCall {
  const OctavoTensor* operands; /* The inputs, and then the parameters. */
  const double* settings;       /* In the order of OctavoOp's. */
  OctavoShape output_shape;
} OctavoCall;

/* Each function returns NULL, or what is wrong. Later releases may add fields at the end of this
 * struct and of OctavoCall, with no new ABI. */
typedef struct OctavoOp {
  const char* name;
  int32_t input_count;
  int32_t setting_count;
  const OctavoSetting* settings;

  /* Fills in `layout`, which is zeroed. Parameters must not depend on the number of samples. */
  const char* (*shape)(const OctavoShape* inputs, const double* settings, OctavoLayout* layout);
  /* Writes all of `output`. */
  const char* (*forward)(const OctavoCall* call, float* output);
  /* Adds to the gradient of each operand. These are zeroed beforehand. */
  const char* (*gradient)(const OctavoCall* call, const float* output, const float* output_gradient,
                          float* const* gradients);
} OctavoOp;

typedef struct OctavoPlugin {
  int32_t abi;     /* OCTAVO_PLUGIN_ABI */
  int32_t op_size; /* sizeof(OctavoOp) */
  int32_t op_count;
  const OctavoOp* ops;
} OctavoPlugin;

/* What it returns, and every string, must last as long as the library. */
__attribute__((visibility("default"))) const OctavoPlugin* octavo_plugin(void);

#ifdef __cplusplus
}
#endif

#endif /* OCTAVO_PLUGIN_H_ */
