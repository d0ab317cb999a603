"""Hand-made ONNX graphs whose meaning is easily lost keep ONNX Runtime's values, or are refused."""

import numpy as np
import onnx
import pytest
from harness import assert_near, octavo, report, write_job
from onnx_runtime import open_session

RANDOM = np.random.default_rng(0)
ARRAYS = {
    "x": RANDOM.standard_t(3, (8, 3, 16)).astype("f4"),
    "keep": RANDOM.random((8, 3, 3)) < 0.5,
}
ARRAYS["keep"][..., 0] = True
ARRAYS["x"] = ARRAYS["x"].clip(-3, 3) / 4
ARRAYS["x"][:, :, 0] = 4
LOGITS = "t = Transpose<perm=[0,2,1]>(q)  l = MatMul(q, t)"
NORM = """m = ReduceMean(q, last)  c = Sub(q, m)  s = Mul(c, c)  v = ReduceMean(s, last)
    e = Add(v, tiny)  d = Sqrt(e)"""
GRAPHS = {
    "mask_of_truths": """k = Unsqueeze(keep, one)
        y = Attention<q_num_heads=2, kv_num_heads=2>(q, q, q, k)""",
    "scale_after_mask": f"{LOGITS}  m = Where(keep, l, huge)  s = Div(m, large)  y = Softmax(s)  ",
    "whole_depth": """s = Shape<start=2>(q)  c = CastLike(s, q)  r = Add(c, three)
        p = Sqrt(r)  y = Div(q, p)""",
    "forecast": """t = Transpose<perm=[0,2,1]>(q)  f = MatMul(t, square)
        y = Transpose<perm=[0,2,1]>(f)""",
    "bounded_norm": f"{NORM}  n = Div(c, d)  b = Neg(three)  y = Clip(n, b, three)",
    "almost_a_norm": f"{NORM}  y = Div(q, d)",
    "variance": """m = ReduceMean(q, one)  c = Sub(q, m)  s = Mul(c, c)
        y = ReduceMean<keepdims=0>(s, one)""",
    "softsign": "y = Softsign(q)",
    "layer_on_a_constant": "c = MatMul(square, square)  r = Relu(c)  y = MatMul(r, q)",
    "assignment": """i = Constant<value=int64[1,2] {0,1}>()  m = ReduceMax<keepdims=0>(q, one)
        y = ScatterND(q, i, m)""",
    "repeated_gate": """m = ReduceMean(q, one)  e = Expand(m, all)  g = Sigmoid(m)  p = Mul(e, g)
        y = ReduceSum<keepdims=0>(p, one)""",
    "wide_log_softmax": "s = Mul(q, large)  l = LogSoftmax(s)  y = Neg(l)",
}


def save(folder, body, batch=1):
    keep = f", bool[{batch},3,3] keep" * ("keep" in body.replace("keepdims", ""))
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 23]>
        g (float[{batch},3,16] x{keep}) => (float[?] z)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] last = {{-1}},
         int64[3] all = {{1,3,16}},
         float huge = {{-1e20}}, float tiny = {{1e-5}}, float three = {{3}}, float large = {{60}}>
        {{ q = MatMul(x, w)  {body}  z = Mul(y, three) }}""")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    for name, values in [("w", np.eye(16)), ("square", RANDOM.normal(size=(3, 3)))]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype("f4"), name))
    onnx.save(model, folder / "m.onnx")
    arrays = {source.name: ARRAYS[source.name] for source in model.graph.input}
    np.savez(folder / "x.npz", **arrays)
    train = {"batch": 8, "loss": "none", "stages": [{"mode": "float", "steps": 0}]}
    job = {
        "data": {"train": {"npy": {"inputs": "x.npz"}}},
        "model": {"onnx": "m.onnx"},
        "train": train,
    }
    return write_job(folder, job), arrays


@pytest.mark.parametrize("name", GRAPHS)
def test_the_float_model_gives_onnx_runtimes_values(name, tmp_path):
    job, arrays = save(tmp_path, GRAPHS[name])
    octavo("train", job)
    octavo("predict", "run", "x.npz", "-o", "y.npy", cwd=tmp_path)
    session = open_session(tmp_path / "m.onnx")
    theirs = [
        session.run(None, {key: a[i : i + 1] for key, a in arrays.items()})[0][0] for i in range(8)
    ]
    assert_near(np.load(tmp_path / "y.npy"), np.array(theirs), 1e-4)


@pytest.mark.parametrize(
    ("body", "batch", "message"),
    [
        ("s = Slice(q, zero, one, zero)  y = Sub(q, s)", 4, "across the samples"),
        ("m = ReduceMean(q, zero)  y = Sub(q, m)", "N", "across the samples"),
        ("p = Greater(q, tiny)  r = Sqrt(q)  y = Where(p, r, q)", 1, "Clamp the argument"),
    ],
)
def test_what_would_give_other_values_is_refused(body, batch, message, tmp_path):
    assert message in octavo("plan", save(tmp_path, body, batch)[0], status=2).stderr


def test_without_labels_a_last_softmax_stays(tmp_path):
    job, _ = save(tmp_path, "y = Identity(q)")
    model = onnx.load(tmp_path / "m.onnx")
    model.graph.node[-1].CopyFrom(onnx.helper.make_node("Softmax", ["y"], ["z"]))
    onnx.save(model, tmp_path / "m.onnx")
    assert report("plan", job)["layers"][-1]["ops"] == ["softmax"]


def test_scores_that_share_a_scale_with_boxes_are_not_exported(tmp_path):
    save(tmp_path, "b = Mul(q, large)  s = Sigmoid(q)  y = Identity(q)")
    model = onnx.load(tmp_path / "m.onnx")
    model.graph.node[-1].CopyFrom(onnx.helper.make_node("Concat", ["b", "s"], ["z"], axis=2))
    onnx.save(model, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", RANDOM.normal(0, 2, (100, 3, 16)).astype("f4"))
    octavo("quantize", "m.onnx", "x.npy", "-o", "m.tflite", cwd=tmp_path, status=3)
