"""PyTorch's side of the benchmark: prints the samples per second of its training steps.

QAT is torch.ao's x86 recipe in channels-last memory, on one batch that stays in place.
"""

import argparse
import ctypes
import statistics
import time
import warnings

import torch
import torchvision
from torch import nn
from torch.ao.quantization import get_default_qat_qconfig_mapping
from torch.ao.quantization.quantize_fx import prepare_qat_fx
from torch.fx.experimental.optimization import fuse

MODES = ("qat", "qat-folded", "float")
WARM_UP_STEPS = 3


def fashion_cnn() -> nn.Module:
    """The model of configs/fashion-mnist.yaml."""
    layers: list[nn.Module] = []
    for before, width in ((1, 32), (32, 64)):
        for inputs in (before, width):
            conv = nn.Conv2d(inputs, width, 3, padding=1, bias=False)
            layers += [conv, nn.BatchNorm2d(width), nn.ReLU()]
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10))


# Each with the shape of its batch.
MODELS = {
    "cnn": (fashion_cnn, (128, 1, 28, 28)),
    "resnet18": (torchvision.models.resnet18, (32, 3, 224, 224)),
    "mobilenet_v2": (torchvision.models.mobilenet_v2, (32, 3, 224, 224)),
}


def prepared(model: nn.Module, mode: str, images: torch.Tensor) -> nn.Module:
    if mode == "qat-folded":
        for layer in model.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = None
        model(images)  # Gives batch norm statistics to fold.
        model = fuse(model.eval()).train()
    if mode != "float":
        model = prepare_qat_fx(model, get_default_qat_qconfig_mapping("x86"), (images,))
    return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]


def samples_per_second(name: str, mode: str, device: str, steps: int) -> float:
    build, shape = MODELS[name]
    images = torch.randn(shape, device=device).contiguous(memory_format=torch.channels_last)
    labels = torch.randint(10, (len(images),), device=device)
    model = prepared(build().to(device), mode, images).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    ticks = []
    for _ in range(WARM_UP_STEPS + steps):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        loss.item()  # Waits for a GPU, as octavo's step does.
        ticks.append(time.perf_counter())
    timed = ticks[WARM_UP_STEPS - 1 :]
    return len(images) / statistics.median(b - a for a, b in zip(timed, timed[1:], strict=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=MODES)
    parser.add_argument("--model", choices=MODELS, default="cnn")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--steps", type=int, default=40)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    # PyTorch is much faster when glibc keeps freed memory: no trimming, and no mmap.
    for setting, value in ((-1, 2**31 - 1), (-4, 0)):
        ctypes.CDLL(None).mallopt(setting, value)
    torch.set_num_threads(args.threads)
    torch.backends.cudnn.benchmark = True
    print(samples_per_second(args.model, args.mode, args.device, args.steps))


if __name__ == "__main__":
    main()
