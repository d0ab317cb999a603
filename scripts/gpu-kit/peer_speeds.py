"""Prints PyTorch's samples per second on the GPU as JSON: peer_speeds.py MODEL BATCH..."""

import json
import sys
import warnings

import torch
from torch_peer import speed

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.backends.cudnn.benchmark = True
    model, *batches = sys.argv[1:]
    runs = [(mode, int(batch)) for mode in ("qat", "qat-folded", "bf16") for batch in batches]
    print(json.dumps({f"{m} {batch}": speed(model, m, "cuda", batch) for m, batch in runs}))
