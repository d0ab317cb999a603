"""Seeded models over all built-in layers, with joins between any that fit."""

import math
import random

ACTIVATIONS = [
    "relu",
    "relu6",
    "leaky_relu",
    "prelu",
    "sigmoid",
    "tanh",
    "hard_swish",
    "hard_sigmoid",
    "silu",
]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.input = (
            self.random.randint(5, 10),
            self.random.randint(5, 10),
            self.random.randint(1, 4),
        )
        self.shapes, self.last, self.layers = {"input": self.input}, "input", []

    @property
    def shape(self):
        return self.shapes[self.last]

    def add(self, kind, shape=None, sources=None, /, **settings):
        name = f"n{len(self.layers)}"
        self.layers.append({kind: settings | {"name": name, "from": sources or [self.last]}})
        self.shapes[name], self.last = tuple(shape or self.shape), name

    def trimmings(self):
        activation = self.random.choice(["none"] * 4 + ACTIVATIONS)
        return {"batch_norm": self.random.random() < 0.5, "activation": activation}

    def conv(self):
        stride, (height, width, channels) = self.random.randint(1, 2), self.shape
        depthwise = self.random.random() < 0.3
        filters = channels if depthwise else self.random.randint(3, 8)
        shape = (math.ceil(height / stride), math.ceil(width / stride), filters)
        kernel = [self.random.randint(1, 3), self.random.randint(1, 3)]
        self.add(
            "conv",
            shape,
            filters=filters,
            kernel=kernel,
            stride=stride,
            depthwise=depthwise,
            **self.trimmings(),
        )

    def conv_transpose(self):
        kernel, stride = self.random.randint(2, 4), self.random.randint(1, 2)
        padding, extra = self.random.randrange(kernel // 2), self.random.randrange(stride)
        sides = [(n - 1) * stride + kernel - 2 * padding + extra for n in self.shape[:2]]
        self.add(
            "conv_transpose",
            (*sides, 4),
            filters=4,
            kernel=kernel,
            stride=stride,
            padding=padding,
            output_padding=extra,
            **self.trimmings(),
        )

    def resize(self):
        size = [self.random.randint(3, 12), self.random.randint(3, 12)]
        method, corners = self.random.choice(["nearest", "bilinear"]), self.random.random() < 0.5
        # A tie between two pixels is each runtime's own to break.
        if method == "nearest":
            size = [n * 2 for n in self.shape[:2]]
        self.add("resize", (*size, self.shape[2]), size=size, method=method, align_corners=corners)

    def pad(self):
        top, left, bottom, right = pixels = [self.random.randint(0, 2) for _ in range(4)]
        self.add(
            "pad",
            (self.shape[0] + top + bottom, self.shape[1] + left + right, self.shape[2]),
            pixels=pixels,
        )

    def pool(self):
        shape = (*(math.ceil(n / 2) for n in self.shape[:2]), self.shape[2])
        how = {"ceil_mode": True} if min(self.shape[:2]) > 1 else {"padding": "same"}
        self.add(self.random.choice(["max_pool", "avg_pool"]), shape, size=2, **how)

    def pointwise(self):
        wide = ["softmax", "l2_normalize"] if self.shape[2] > 2 else []
        self.add(self.random.choice([*ACTIVATIONS, *wide, *wide, "batch_norm", "batch_norm"]))

    def dropout(self):
        self.add("dropout", rate=0.1)

    def rearrange(self):
        height, width, channels = self.shape
        if self.random.random() < 0.5:
            self.add("reshape", (width, height, channels), shape=[width, -1, channels])
        else:
            self.add("transpose", (channels, width, height), axes=["channels", "width", "height"])

    def gate(self):
        source, shape = self.last, self.shape
        if self.random.random() < 0.5:
            self.add(self.random.choice(["global_avg_pool", "global_max_pool"]), shape[2:])
            self.add(
                "dense", units=shape[2], activation=self.random.choice(["sigmoid", "hard_sigmoid"])
            )
        else:
            self.add(
                "mean",
                (0, 0, 0),
                axes=self.random.choice([["height", "width"], ["width"], ["channels"]]),
            )
        self.add(self.random.choice(["mul", "mul", "add"]), shape, [source, self.last])

    def join(self):
        alike = [
            name
            for name, shape in self.shapes.items()
            if len(shape) == 3 and shape[:2] == self.shape[:2]
        ]
        other = self.random.choice(alike)
        if self.shapes[other] == self.shape and self.random.random() < 0.6:
            self.add(self.random.choice(["add", "mul"]), None, [other, self.last])
        else:
            self.add(
                "concat",
                (*self.shape[:2], self.shape[2] + self.shapes[other][2]),
                [other, self.last],
            )


def random_model(seed):
    g = Generator(seed)
    steps = [
        g.conv,
        g.conv,
        g.conv_transpose,
        g.resize,
        g.pad,
        g.pool,
        g.pointwise,
        g.pointwise,
        g.dropout,
        g.rearrange,
        g.gate,
        g.join,
        g.join,
    ]
    for _ in range(g.random.randint(5, 10)):
        (g.pool if max(g.shape[:2]) > 20 else g.random.choice(steps))()
    g.add("flatten")
    g.add("dense", units=9)
    return {"input": list(g.input), "layers": g.layers}
