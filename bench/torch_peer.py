"""PyTorch's side of the benchmark: prints the samples per second of its training steps.

QAT is torch.ao's x86 recipe in channels-last memory. `qat-folded` folds batch norm first, and
`torchao` is that package's flow over an exported graph. `bf16` is float training under autocast.
"""

import argparse
import warnings

import torch
import torchvision
from peers import BATCHES, keep_freed_memory, samples_per_second
from torch import nn
from torch.ao.quantization import get_default_qat_qconfig_mapping
from torch.ao.quantization.quantize_fx import prepare_qat_fx
from torch.fx.experimental.optimization import fuse

MODES = ("qat", "qat-folded", "torchao", "float", "bf16")


def fashion_cnn() -> nn.Module:
    """The model of configs/fashion-mnist.yaml."""
    layers: list[nn.Module] = []
    for before, width in ((1, 32), (32, 64)):
        for inputs in (before, width):
            conv = nn.Conv2d(inputs, width, 3, padding=1, bias=False)
            layers += [conv, nn.BatchNorm2d(width), nn.ReLU()]
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10))


def mlp() -> nn.Module:
    hidden = [nn.Linear(52, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(256, 11))


def deit_tiny() -> nn.Module:
    import timm

    model: nn.Module = timm.create_model("deit_tiny_patch16_224")
    return model


MODELS = {
    "mlp": mlp,
    "cnn": fashion_cnn,
    "resnet18": torchvision.models.resnet18,
    "mobilenet_v2": torchvision.models.mobilenet_v2,
    "deit_tiny": deit_tiny,
}


def with_torchao(model: nn.Module, samples: torch.Tensor) -> nn.Module:
    from torchao.quantization.pt2e.quantize_pt2e import prepare_qat_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    quantizer = x86.X86InductorQuantizer()
    quantizer.set_global(x86.get_default_x86_inductor_quantization_config(is_qat=True))
    model = prepare_qat_pt2e(torch.export.export(model, (samples,)).module(), quantizer)
    return model


def prepared(model: nn.Module, mode: str, samples: torch.Tensor) -> nn.Module:
    if mode == "qat-folded":
        for layer in model.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = None
        with torch.no_grad():
            model(samples)  # Gives batch norm statistics to fold.
        model = fuse(model.eval()).train()
    if mode.startswith("qat"):
        model = prepare_qat_fx(model, get_default_qat_qconfig_mapping("x86"), (samples,))
    model = model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return with_torchao(model, samples) if mode == "torchao" else model


def speed(name: str, mode: str, device: str, batch: int | None = None) -> float:
    samples = torch.randn(batch or BATCHES[name][0], *BATCHES[name][1:], device=device)
    if samples.dim() == 4:
        samples = samples.contiguous(memory_format=torch.channels_last)
    labels = torch.randint(10, (len(samples),), device=device)
    model = prepared(MODELS[name]().to(device), mode, samples).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=mode == "bf16"):
            loss = nn.functional.cross_entropy(model(samples), labels)
        loss.backward()
        optimizer.step()
        loss.item()  # Waits for a GPU, as octavo's step does.

    return samples_per_second(len(samples), step)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=MODES)
    parser.add_argument("--model", choices=MODELS, default="cnn")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, required=True)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    keep_freed_memory()
    torch.set_num_threads(args.threads)
    torch.backends.cudnn.benchmark = True
    print(speed(args.model, args.mode, args.device))


if __name__ == "__main__":
    main()
