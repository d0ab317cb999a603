"""Measures what `octavo quantize` keeps of models with layer norms: of images, and of text.

The part `minilm` needs the package transformers.
"""

import logging
import pydoc_data.topics
import re
import time
from pathlib import Path

import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter
from commands import octavo, run_parts
from ptq import Trial

DEIT, CONVNEXT = "deit_tiny_patch16_224.fb_in1k", "convnext_atto.d2_in1k"
MINILM, TOKENS = "sentence-transformers/all-MiniLM-L6-v2", 64


def milliseconds(model: Path) -> float:
    """For one sample, in LiteRT's default interpreter on one thread."""
    interpreter = Interpreter(str(model), num_threads=1)
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], np.ones(port["shape"], port["dtype"]))
    times = []
    for _ in range(10):
        start = time.perf_counter()
        interpreter.invoke()
        times.append(time.perf_counter() - start)
    return 1000 * float(np.median(times))


def report_cost(name: str, model: Path, *words: object, **keys: object) -> None:
    """The float model is the same graph, with every layer left in float."""
    in_float = model.with_name("float.tflite")
    floats = {"layers": {"*": {"float": True}}, "calibration": {"samples": 8}}
    octavo(
        "quantize", *words, "-o", in_float, "--run", f"{in_float}-run", quantization=floats, **keys
    )
    share = octavo("inspect", f"{model}-run")["int16_share"]
    times = f"{milliseconds(model):.0f} ms, and in float {milliseconds(in_float):.0f} ms"
    print(f"{name}: {share:.1%} of the multiply-adds have 16 bits; {times}", flush=True)


def measure_classifier(name: str, folder: Path) -> None:
    trial = Trial(name, folder)
    print(f"{name}, float: {trial.accuracy(trial.model):.1%}")
    trial.report("defaults", "model.tflite")
    report_cost(
        name,
        folder / "model.tflite",
        trial.model,
        trial.data,
        "--normalize=imagenet",
        data__resize=256,
    )


def deit(folder: Path) -> None:
    measure_classifier(DEIT, folder)


def convnext(folder: Path) -> None:
    measure_classifier(CONVNEXT, folder)


class SentenceEncoder(torch.nn.Module):
    def __init__(self, encoder: torch.nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        tokens = self.encoder(input_ids=input_ids, attention_mask=attention_mask)[0]
        kept = attention_mask[..., None].float()
        return torch.nn.functional.normalize((tokens * kept).sum(1) / kept.sum(1).clamp(min=1e-9))


def minilm(folder: Path) -> None:
    """Sentences of Python's own manual: 300 to calibrate on, and 200 others to compare on."""
    import transformers

    text = " ".join(" ".join(pydoc_data.topics.topics.values()).split())
    sentences = sorted(set(re.findall(r"[A-Z][a-z]+ [\w ,()-]{20,300}\.", text)))
    chosen = [sentences[i] for i in np.random.default_rng(0).permutation(len(sentences))[:500]]
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    encoded = tokenizer(
        chosen, padding="max_length", truncation=True, max_length=TOKENS, return_tensors="pt"
    )
    inputs = {name: encoded[name] for name in ("input_ids", "attention_mask")}
    network = SentenceEncoder(transformers.AutoModel.from_pretrained(MINILM)).eval()
    source, data, model = folder / "minilm.onnx", folder / "sentences.npz", folder / "model.tflite"
    torch.onnx.export(
        network,
        tuple(x[:1] for x in inputs.values()),
        source,
        input_names=list(inputs),
        verbose=False,
    )
    np.savez(data, **{name: x[:300].numpy() for name, x in inputs.items()})
    start = time.perf_counter()
    octavo("quantize", source, data, "-o", model, "--run", f"{model}-run")
    seconds = time.perf_counter() - start

    interpreter, cosines = Interpreter(str(model)), []
    interpreter.allocate_tensors()
    (sink,) = interpreter.get_output_details()
    for i in range(300, 500):
        sample = {name: x[i : i + 1] for name, x in inputs.items()}
        for port in interpreter.get_input_details():
            interpreter.set_tensor(port["index"], sample[port["name"]].int().numpy())
        interpreter.invoke()
        ours = interpreter.get_tensor(sink["index"])[0].astype(float) - sink["quantization"][1]
        cosines.append(ours @ network(**sample).detach().numpy()[0] / np.linalg.norm(ours))
    text = f"{MINILM}: mean cosine {np.mean(cosines):.4f}, least {min(cosines):.4f}"
    print(f"{text}, in {seconds:.0f} s, {model.stat().st_size / 2**20:.1f} MiB")
    report_cost(MINILM, model, source, data)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    run_parts(__doc__, deit, convnext, minilm)
