"""What an export holds beside its model: a signature, its description, and a C header."""

import json
import subprocess

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from harness import ROOT, octavo

PROGRAM = r"""
#include <stdint.h>
#include <stdio.h>
#include "2-my.net.h"
int main(void) {
  printf("%d %d %.9g %.17g", (int)((uintptr_t)model_2_my_net_data % 16), model_2_my_net_input_size,
         model_2_my_net_input_scale, model_2_my_net_mean[0]);
  for (int i = 0; i < model_2_my_net_classes_count; ++i)
    printf("%c%s", 0, model_2_my_net_classes[i]);
  fwrite(model_2_my_net_data, 1, model_2_my_net_data_size, stderr);
}
"""


def test_a_tflite_file_runs_by_its_signature_and_holds_its_description(finished):
    runner = Interpreter(str(finished / "model.tflite")).get_signature_runner()
    assert runner(input=np.zeros((1, 12, 12, 1), np.int8))["output"].shape == (1, 4)
    model = schema.ModelT.InitFromPackedBuf((finished / "model.tflite").read_bytes(), 0)
    (entry,) = model.metadata
    assert entry.name == b"octavo"
    assert model.buffers[entry.buffer].data.tobytes() == (finished / "model.json").read_bytes()


def test_an_onnx_file_holds_its_description(finished, tmp_path):
    octavo("export", finished / "checkpoints/stage-0.safetensors", "-o", tmp_path / "m.onnx")
    metadata = onnxruntime.InferenceSession(tmp_path / "m.onnx").get_modelmeta().custom_metadata_map
    assert metadata["octavo"] == (tmp_path / "m.json").read_text()


@pytest.mark.parametrize("compiler", [["cc", "-std=c11"], ["c++", "-std=c++11", "-xc++"]])
def test_a_header_compiles_and_holds_the_model_and_any_class_names(compiler, job, run, tmp_path):
    classes = ['"};', "a\\b */", "é??/", "1%d"]
    data = "data={train: {synthetic: {samples: 64}}, normalize: {mean: 0.4, std: 0.2}}"
    octavo("train", job, sets=[data, f"model.classes={json.dumps(classes)}"])
    assert "--target micro" in octavo("export", run, "-o", tmp_path / "2-my.net.h").stdout
    assert not list(tmp_path.glob("*.json"))
    (tmp_path / "main.c").write_text(PROGRAM)
    subprocess.run(
        [*compiler, "-Wall", "-Wextra", "-pedantic", "-Werror", "main.c"], cwd=tmp_path, check=True
    )
    result = subprocess.run([tmp_path / "a.out"], capture_output=True, check=True)
    numbers, *names = result.stdout.decode().split("\0")
    scale = json.loads((run / "model.json").read_text())["inputs"][0]["scale"]
    assert [float(number) for number in numbers.split()] == pytest.approx([0, 144, scale, 0.4])
    assert names == classes
    assert result.stderr == (run / "model.tflite").read_bytes()


# In place of TFLite Micro. It prints the input, and gives the third class the highest score.
STAND_IN = r"""
#pragma once
#include <cstdio>
enum TfLiteStatus { kTfLiteOk, kTfLiteError };
namespace tflite {
template <unsigned kCount> struct MicroMutableOpResolver {
  void AddAdd() { ++added; }
  void AddConv2D() { ++added; }
  void AddMaxPool2D() { ++added; }
  void AddReshape() { ++added; }
  void AddQuantize() { ++added; }
  void AddDepthwiseConv2D() { ++added; }
  unsigned added = 0;
};
inline const void* GetModel(const void* data) { return data; }
struct Tensor { struct { void* data; } data; };
struct MicroInterpreter {
  template <unsigned kCount>
  MicroInterpreter(const void*, MicroMutableOpResolver<kCount>& ops, uint8_t*, size_t)
      : has_all(ops.added == kCount) {}
  TfLiteStatus AllocateTensors() { return has_all ? kTfLiteOk : kTfLiteError; }
  TfLiteStatus Invoke() { fwrite(input_bytes, 1, 144, stderr); return kTfLiteOk; }
  Tensor* input(int) { return &x; }
  Tensor* output(int) { return &y; }
  bool has_all;
  int8_t input_bytes[144] = {}, output_bytes[4] = {1, -5, 9, 2};
  Tensor x = {{input_bytes}}, y = {{output_bytes}};
};
}
"""
MAIN = r"""
#include "classify.cc"
int main() {
  float readings[144];
  for (int i = 0; i < 144; ++i) readings[i] = i;
  printf("%s", Classify(readings));
}
"""


@pytest.mark.parametrize("raw", [False, True])
def test_the_example_for_a_microcontroller_feeds_the_model_of_a_header(raw, finished, tmp_path):
    np.save(
        tmp_path / "x.npy", np.random.default_rng(0).integers(0, 240, (64, 12, 12, 1), np.uint8)
    )
    octavo(
        "quantize",
        finished,
        tmp_path / "x.npy",
        "-o",
        "model.h",
        cwd=tmp_path,
        sets=[f"export.preprocess={raw}"],
    )
    about = json.loads((tmp_path / "runs/model/model.json").read_text())
    assert about["target"] == "micro"
    headers = tmp_path / "tensorflow/lite/micro"
    headers.mkdir(parents=True)
    (headers / "micro_interpreter.h").write_text(STAND_IN)
    (headers / "micro_mutable_op_resolver.h").touch()
    (tmp_path / "main.cc").write_text(MAIN)
    flags = ["-std=c++11", "-Wall", "-Wextra", "-Werror", "-I.", f"-I{ROOT}/examples/micro"]
    subprocess.run(["c++", *flags, "main.cc"], cwd=tmp_path, check=True)
    result = subprocess.run([tmp_path / "a.out"], capture_output=True, check=True)
    assert result.stdout.decode() == about["classes"][2]
    (source,) = about["inputs"]
    expected = np.round(np.arange(144) / 255 / source["scale"]) + source["zero_point"]
    assert np.array_equal(
        np.frombuffer(result.stderr, source["dtype"]), np.arange(144) if raw else expected
    )


def test_a_header_names_each_feature_of_a_table_and_what_fills_it(tmp_path):
    rows = [f"{'' if i == 5 else i % 7},{['red', 'green'][i % 2]},{i % 3}" for i in range(90)]
    (tmp_path / "t.csv").write_text("\n".join(["speed,colour,label", *rows]))
    octavo("init", "t.csv", "-o", "t.yaml", cwd=tmp_path)
    sets = ["train.stages=[{mode: float, steps: 2}, {mode: ptq}]", "export.max_loss=100"]
    octavo("train", "t.yaml", "-o", "run", cwd=tmp_path, sets=[*sets, "target=micro"])
    octavo("export", "run", "-o", "t.h", cwd=tmp_path)
    header = " ".join((tmp_path / "t.h").read_text().split())
    assert 't_columns[] = { "speed", "colour=green", "colour=red" };' in header
    assert "t_input_size = 3" in header and "t_fill_count = 3" in header
