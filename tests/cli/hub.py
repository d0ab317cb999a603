"""A stand-in for the Hugging Face Hub on the loopback interface, and models to put on it."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import timm
import torch
from harness import ENV
from PIL import Image
from safetensors.torch import save


class Handler(BaseHTTPRequestHandler):
    """As on the Hub, large files are redirected to another host, and known by their SHA-256."""

    def do_HEAD(self):
        hub = self.server
        hub.requests.append((self.command, self.path, self.headers.get("Authorization")))
        if self.path.startswith("/large/"):
            return self.reply(200, body=hub.damage(hub.large[self.path]))
        repository, _, rest = self.path[1:].partition("/resolve/")
        revision, _, name = rest.partition("/")
        commits = hub.commits.get(repository)
        if not commits:
            return self.reply(401, {"X-Error-Code": "RepoNotFound"})
        commit = list(commits)[-1] if revision == "main" else revision
        headers, content = {"X-Repo-Commit": commit}, commits[commit].get(name)
        if content is None:
            return self.reply(404, headers | {"X-Error-Code": "EntryNotFound"})
        if name.endswith(".json"):
            etag = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
            return self.reply(200, headers | {"ETag": f'"{etag}"'}, content)
        etag = hashlib.sha256(content).hexdigest()
        hub.large[f"/large/{etag}"] = content
        headers["Location"] = f"http://localhost:{hub.server_port}/large/{etag}"
        self.reply(302, headers | {"X-Linked-Etag": f'"{etag}"', "X-Linked-Size": len(content)})

    do_GET = do_HEAD

    def reply(self, code, headers=None, body=b""):
        self.send_response(code)
        for name, value in ((headers or {}) | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.commits, self.large, self.requests, self.damage = {}, {}, [], lambda content: content
        self.cache, self.url = home / "hub", f"http://127.0.0.1:{self.server_port}"
        self.env = {key: value for key, value in ENV.items() if not key.startswith("HF_")}
        self.env |= {"HF_HOME": str(home), "HF_ENDPOINT": self.url, "no_proxy": "*"}

    def publish(self, repository, files):
        commits = self.commits.setdefault(repository, {})
        commit = hashlib.sha1(f"{repository} {len(commits)}".encode()).hexdigest()
        commits[commit] = files
        return commit

    def downloads(self):
        return sum(verb == "GET" and path.startswith("/large/") for verb, path, _ in self.requests)


@contextmanager
def serving(home):
    with Hub(home) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.02], daemon=True).start()
        yield hub
        hub.shutdown()


def timm_files(architecture, side=64, seed=0, classes=10):
    """A network with random weights and real statistics, and the files that timm would publish."""
    torch.manual_seed(seed)
    model = timm.create_model(architecture, num_classes=classes)
    for part in model.modules():
        if isinstance(part, torch.nn.BatchNorm2d):
            part.momentum = 1
    with torch.no_grad():
        model(torch.randn(8, 3, side, side))
    settings = {"input_size": [3, side, side], "crop_pct": 0.8}
    settings |= {"mean": [0.3, 0.4, 0.5], "std": [0.2, 0.3, 0.4]}
    config = {"architecture": architecture, "num_classes": classes, "pretrained_cfg": settings}
    files = {
        "config.json": json.dumps(config).encode(),
        "model.safetensors": save(model.state_dict()),
    }
    return model.eval(), files


def photographs(folder, classes=("red", "green", "blue"), count=12, size=(150, 100)):
    """Smooth pictures in class folders, each class with a tint of its own."""
    random = np.random.default_rng(0)
    for place, name in enumerate(classes):
        (folder / name).mkdir(parents=True)
        for i in range(count):
            coarse = random.integers(0, 130, (4, 6, 3)) + 110 * np.eye(3, dtype=int)[place % 3]
            image = Image.fromarray(coarse.astype(np.uint8)).resize(size, Image.BICUBIC)
            image.save(folder / name / f"{i:02}.png", compress_level=1)
    return folder
