// Classifies one sample on a microcontroller, with TFLite Micro. The header beside this file comes
// from: octavo export RUN -o model.h
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "model.h"
#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"

namespace {

alignas(16) uint8_t arena[model_arena_size];

// Null if the arena is too small.
tflite::MicroInterpreter* StartInterpreter() {
  static tflite::MicroMutableOpResolver<model_operator_count> resolver;
  model_add_operators(resolver);
  static tflite::MicroInterpreter interpreter(tflite::GetModel(model_data), resolver, arena,
                                              sizeof arena);
  return interpreter.AllocateTensors() == kTfLiteOk ? &interpreter : nullptr;
}

model_input_type AsInput(float reading, int place) {
  const double centred = double{reading} / model_divide_by - model_mean[place % model_mean_count];
  const auto normalized = static_cast<float>(centred / model_std[place % model_std_count]);
  using Limits = std::numeric_limits<model_input_type>;
  if (!Limits::is_integer) return static_cast<model_input_type>(normalized);
  const float steps = std::round(normalized / model_input_scale) + model_input_zero_point;
  return static_cast<model_input_type>(
      std::min<float>(std::max<float>(steps, Limits::lowest()), Limits::max()));
}

}  // namespace

// `readings` has model_input_size values. Returns the name of their class, or null on an error.
const char* Classify(const float* readings) {
  static tflite::MicroInterpreter* const interpreter = StartInterpreter();
  if (interpreter == nullptr) return nullptr;
  auto* input = static_cast<model_input_type*>(interpreter->input(0)->data.data);
  for (int i = 0; i < model_input_size; ++i) input[i] = AsInput(readings[i], i);
  if (interpreter->Invoke() != kTfLiteOk) return nullptr;
  const auto* logits = static_cast<const model_output_type*>(interpreter->output(0)->data.data);
  return model_classes[std::max_element(logits, logits + model_output_size) - logits];
}
