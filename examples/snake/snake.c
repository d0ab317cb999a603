/* The snake activation, y = x + gain * sin(frequency * x)^2, with a frequency for each channel
 * that is learned. It has no GPU kernel, so on a GPU it runs on the host.
 *
 *   cc -O2 -shared -fPIC -Iinclude examples/snake/snake.c -o libsnake.so -lm */
#include <math.h>
#include <octavo/plugin.h>
#include <stddef.h>

enum { kInput, kFrequency };
enum { kGain, kFirstFrequency };

static int64_t Elements(OctavoShape shape) {
  int64_t count = 1;
  for (int axis = 0; axis < shape.rank; ++axis) count *= shape.sizes[axis];
  return count;
}

static const char* Shape(const OctavoShape* inputs, const double* settings, OctavoLayout* layout) {
  if (settings[kFirstFrequency] <= 0) return "its frequency must be above 0, or it cannot learn";
  const int64_t channels = inputs[0].sizes[inputs[0].rank - 1];
  layout->output = inputs[0];
  layout->parameter_count = 1;
  layout->parameters[0] =
      (OctavoParameter){"frequency", {1, {channels}}, (float)settings[kFirstFrequency], 0};
  return NULL;
}

static const char* Forward(const OctavoCall* call, float* y) {
  const OctavoTensor* operands = call->operands;
  const float *x = operands[kInput].data, *frequency = operands[kFrequency].data;
  const int64_t count = Elements(operands[kInput].shape),
                channels = Elements(operands[kFrequency].shape);
  for (int64_t i = 0; i < count; ++i) {
    const float sine = sinf(frequency[i % channels] * x[i]);
    y[i] = x[i] + (float)call->settings[kGain] * sine * sine;
  }
  return NULL;
}

static const char* Gradient(const OctavoCall* call, const float* y, const float* dy,
                            float* const* gradients) {
  (void)y;
  const OctavoTensor* operands = call->operands;
  const float *x = operands[kInput].data, *frequency = operands[kFrequency].data;
  const int64_t count = Elements(operands[kInput].shape),
                channels = Elements(operands[kFrequency].shape);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t c = i % channels;
    const float slope = dy[i] * (float)call->settings[kGain] * sinf(2 * frequency[c] * x[i]);
    gradients[kInput][i] += dy[i] + slope * frequency[c];
    gradients[kFrequency][c] += slope * x[i];
  }
  return NULL;
}

const OctavoPlugin* octavo_plugin(void) {
  static const OctavoSetting settings[] = {{"gain", 1}, {"frequency", 1}};
  static const OctavoOp ops[] = {{"snake", 1, 2, settings, Shape, Forward, Gradient}};
  static const OctavoPlugin plugin = {OCTAVO_PLUGIN_ABI, sizeof(OctavoOp), 1, ops};
  return &plugin;
}
