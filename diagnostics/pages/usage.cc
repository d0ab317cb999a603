#include "diagnostics/pages/usage.h"

#include "absl/strings/str_cat.h"
#include "quant/targets/target.h"

namespace octavo {
namespace {

std::string PhotographLines(const Json& description) {
  const Json &input = description["inputs"][0], &steps = description["preprocessing"];
  const int first = input["layout"] == "NCHW" ? 2 : 1;
  const int height = input["shape"][first], width = input["shape"][first + 1],
            channels = input["shape"][first == 2 ? 1 : 3];
  constexpr const char* kModes[] = {"L", "LA", "RGB", "RGBA"};
  const std::string size = absl::StrCat("(", width, ", ", height, ")");
  std::string lines =
      absl::StrCat(R"(image = ImageOps.exif_transpose(Image.open("photograph.jpg")))",
                   R"(.convert(")", kModes[(channels - 1) % 4], "\")\n");
  if (steps.contains("resize"))
    absl::StrAppend(&lines, "whole = np.array(image.size) * steps[\"resize\"] // min(image.size)\n",
                    "left, top = np.round((whole - ", size, ") / 2)\n",
                    "image = image.resize(tuple(whole), Image.BILINEAR)",
                    ".crop((left, top, left + ", width, ", top + ", height, "))\n");
  else
    absl::StrAppend(
        &lines, "image = ", steps.contains("letterbox") ? "ImageOps.pad(image, " : "image.resize(",
        size, ", Image.BILINEAR)\n");
  return lines + "x = np.atleast_3d(image)\n";
}

std::string InputLines(const Json& description, bool takes_photographs) {
  if (description["inputs"].size() > 1)
    return R"(arrays = np.load("sample.npz")  # An array for each input, in its shape.
inputs = [quantized(arrays[port["name"]], port) for port in about["inputs"]]
)";
  const Json& input = description["inputs"][0];
  std::string lines =
      takes_photographs
          ? PhotographLines(description)
          : "x = np.load(\"sample.npy\")  # One sample, in the units of the training data.\n";
  lines += "x = (x / steps[\"divide_by\"] - steps[\"mean\"]) / steps[\"std\"]\n";
  if (input["layout"] == "NCHW") lines += "x = np.moveaxis(np.atleast_3d(x), -1, 0)\n";
  return lines + R"(port = about["inputs"][0]
batch = np.broadcast_to(x.reshape(port["shape"][1:]), np.maximum(port["shape"], 1))
inputs = [quantized(batch, port)]
)";
}

std::string RuntimeLines(const Target& target) {
  if (target.qdq)
    return R"(options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.x64quantprecision", "1")  # Older x86 needs this.
session = onnxruntime.InferenceSession("model.onnx", options)
y = session.run(None, {port["name"]: x for port, x in zip(about["inputs"], inputs)})[0]
)";
  return absl::StrCat(
      target.edge_tpu
          ? R"(model = Interpreter("model_edgetpu.tflite", experimental_delegates=[load_delegate("libedgetpu.so.1")]))"
          : R"(model = Interpreter("model.tflite"))",
      R"(
model.allocate_tensors()
for details, x in zip(model.get_input_details(), inputs):
    model.set_tensor(details["index"], x)
model.invoke()
y = model.get_tensor(model.get_output_details()[0]["index"])
)");
}

std::string AnswerLines(const Json& description) {
  const Json &output = description["outputs"][0], &classes = description["classes"];
  std::string lines = output["scale"].is_null() ? "y = y[0]\n" : R"(port = about["outputs"][0]
y = (y[0].astype(float) - port["zero_point"]) * port["scale"]
)";
  if (output["layout"] == "NCHW") lines += "y = np.moveaxis(y, 0, -1)\n";
  if (description.contains("regression"))
    return lines + R"(units = about["regression"]
print(y * np.resize(units["std"], y.shape) + np.resize(units["mean"], y.shape))
)";
  if (description.contains("activation")) return lines + "print(1 / (1 + np.exp(-y)))\n";
  const bool shares_logit = classes.size() == 2 && output["shape"].back() == 1;
  const std::string best =
      shares_logit && output["layout"] != "NCHW" ? "(y[..., 0] > 0).astype(int)" : "y.argmax(-1)";
  if (description.contains("mask_values"))
    return lines + "print(np.array(about[\"mask_values\"])[" + best + "])\n";
  const bool has_logits =
      output["shape"].size() == 2 && (shares_logit || output["shape"][1] == classes.size());
  return lines + (has_logits ? "print(about[\"classes\"][" + best + "])\n" : "print(y)\n");
}

std::string Script(const Json& description, const Target& target, bool takes_photographs) {
  return absl::StrCat("import json\n\nimport numpy as np\n",
                      target.qdq ? "import onnxruntime\n"
                      : target.edge_tpu
                          ? "from tflite_runtime.interpreter import Interpreter, load_delegate\n"
                          : "from ai_edge_litert.interpreter import Interpreter\n",
                      takes_photographs ? "from PIL import Image, ImageOps\n" : "", R"(

def quantized(x, port):
    if port["scale"] is not None:
        limits = np.iinfo(port["dtype"])
        x = np.clip(np.round(x / port["scale"]) + port["zero_point"], limits.min, limits.max)
    return x.astype(port["dtype"])


with open("model.json", encoding="utf-8") as file:
    about = json.load(file)
steps = about["preprocessing"]
)",
                      InputLines(description, takes_photographs), "\n", RuntimeLines(target),
                      AnswerLines(description));
}

}  // namespace

std::vector<UsageStep> UsageOf(const Json& description, bool of_pixels) {
  const bool takes_photographs = of_pixels && description["inputs"][0]["shape"].size() == 4;
  const Target target = FindTarget(description["target"].get<std::string>()).value();
  if (target.is_micro())
    return {
        {"In the run folder, write the model as a C header.", "sh", "octavo export . -o model.h"},
        {"Run it with TFLite Micro. octavo's examples/micro/classify.cc also quantizes the input.",
         "cpp", R"(#include "model.h"

alignas(16) static uint8_t arena[model_arena_size];
static tflite::MicroMutableOpResolver<model_operator_count> resolver;
model_add_operators(resolver);
static tflite::MicroInterpreter interpreter(tflite::GetModel(model_data), resolver, arena, sizeof arena);
interpreter.AllocateTensors();
// Fill interpreter.input(0), and afterwards read interpreter.output(0).
interpreter.Invoke();)"}};
  std::vector<UsageStep> steps;
  if (target.edge_tpu)
    steps.push_back({"In the run folder, compile the model for the chip.", "sh",
                     "edgetpu_compiler -s model.tflite"});
  if (target.symmetric)
    steps.push_back(
        {"Build the engine on the machine that will run it. ONNX Runtime runs the same file.", "sh",
         "trtexec --onnx=model.onnx --stronglyTyped --saveEngine=model.engine"});
  steps.push_back(
      {absl::StrCat(
           "Copy the model and model.json to the device, and install the runtime there.",
           target.edge_tpu ? " It needs Google's libedgetpu, of a build that fits it." : ""),
       "sh",
       absl::StrCat("pip install pillow ", target.qdq        ? "onnxruntime"
                                           : target.edge_tpu ? "'numpy<2' tflite-runtime"
                                                             : "ai-edge-litert")});
  if (description.contains("detection"))
    steps.push_back(
        {"octavo's examples/detect.py turns the model's outputs into boxes.", "sh",
         absl::StrCat("python detect.py model", target.extension(), " photograph.jpg")});
  else
    steps.push_back({"Then, in the folder with those files:", "python",
                     Script(description, target, takes_photographs)});
  return steps;
}

}  // namespace octavo
