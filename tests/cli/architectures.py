"""Small networks with the blocks of transformers, detectors and models of time series."""

import torch
from networks import Net, conv
from torch import nn
from torch.nn import functional as F

IMAGE, SERIES, TOKENS = (3, 8, 12), (3, 20), (6, 16)


def splitting():
    def run(n, x):
        kept, sent = n.first(x).chunk(2, 1)
        x = torch.cat([kept, n.branch(sent), sent[:, 1:2]], 1)
        x = torch.cat([x[..., ::2, ::2], x[..., 1::2, 1::2]], 1)
        return n.last(torch.stack([x[:, :9], x[:, 9:]], 2).flatten(1, 2).flip(3))

    return Net(run, first=conv(3, 8), branch=conv(4, 4), last=conv(18, 5, 1)), IMAGE


def upscaling():
    def run(n, x):
        x = n.first(F.pad(x, (1, 2, 2, 1), mode="reflect"))
        x = F.pad(F.pixel_shuffle(n.norm(x), 2), (1, 0, 0, 1), mode="replicate")
        x = F.pad(n.spread(n.instance(n.up(x))), (1, 1, -1, 0), value=0.5)
        return n.last(F.pixel_unshuffle(x[..., :20, :24], 2))

    return Net(
        run,
        first=nn.Conv2d(3, 16, 3, 2),
        norm=nn.GroupNorm(4, 16),
        up=nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2),
        instance=nn.InstanceNorm2d(6, affine=True),
        spread=nn.ConvTranspose2d(6, 2, 2, dilation=2),
        last=conv(8, 3, 1),
    ), IMAGE


def functions():
    def run(n, x):
        x = n.first(x)
        smooth = [F.elu(x, 0.6), F.selu(x), F.celu(x, 2), F.mish(x), F.softplus(x), torch.erf(x)]
        positive = x.abs() + 0.5
        rough = [positive.sqrt(), positive.log(), positive**1.5, x / positive, 1 / positive]
        others = [
            (-positive).exp(),
            x * x,
            torch.maximum(x, -x.flip(1)),
            torch.where(x > 0.1, x, -x),
        ]
        return n.last(torch.cat([*smooth, *rough, *others], 1))

    return Net(run, first=conv(3, 2), last=conv(30, 4, 1)), IMAGE


def spatial_attention():
    def run(n, x):
        x = n.first(x)
        pooled = torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)
        x = x * n.gate(pooled).sigmoid()
        return n.fc(torch.cat([x.sum((2, 3)) / 50, x.amin(3).amax(2), x.norm(dim=3).mean(2)], 1))

    return Net(run, first=conv(3, 6), gate=conv(2, 1), fc=nn.Linear(18, 6)), IMAGE


def series():
    def run(n, x):
        x = n.body(F.pad(x, (4, 0)))
        x = F.interpolate(x, scale_factor=2) + n.up(x)
        return n.fc(x.transpose(1, 2)).transpose(1, 2)[:, :, -5:].flatten(1)

    body = [nn.Conv1d(3, 6, 3, dilation=2), nn.BatchNorm1d(6), nn.ReLU(), nn.MaxPool1d(2)]
    body += [nn.Conv1d(6, 6, 3, padding=1, groups=3), nn.AvgPool1d(2)]
    up = nn.ConvTranspose1d(6, 6, 4, 2, 1)
    return Net(run, body=nn.Sequential(*body), up=up, fc=nn.Linear(6, 4)), SERIES


def encoder():
    def run(n, x):
        x = torch.cat([n.token.expand(x.shape[0], -1, -1), n.first(x)], 1) + n.positions
        return n.fc(n.layer(x)[:, 0])

    layer = nn.TransformerEncoderLayer(16, 2, 24, 0, "gelu", batch_first=True)
    net = Net(run, first=nn.Linear(16, 16), layer=layer, fc=nn.Linear(16, 6))
    net.token, net.positions = (nn.Parameter(torch.randn(1, count, 16)) for count in (1, 7))
    return net, TOKENS


def decoder():
    """A causal mask, fewer heads of keys than of queries, and an RMS norm."""

    def run(n, x):
        x = n.norm(x)
        q, k, v = (
            part.unflatten(2, (-1, 4)).transpose(1, 2) for part in n.qkv(x).split([16, 8, 8], 2)
        )
        k, v = (part.repeat_interleave(2, 1) for part in (k, v))
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        logits = torch.einsum("bhid,bhjd->bhij", y, k) / 3
        future = torch.ones(6, 6, dtype=torch.bool).triu(1)
        y = logits.masked_fill(future, -torch.inf).softmax(-1) @ v
        return n.fc(y.transpose(1, 2).flatten(2) + x)

    class RmsNorm(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.rand(16) + 0.5)

        def forward(self, x):
            return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * self.weight

    return Net(run, norm=RmsNorm(), qkv=nn.Linear(16, 32), fc=nn.Linear(16, 5)), TOKENS


def shifted_windows():
    """The windows of an image, folded into the batch."""

    def run(n, x):
        x = torch.roll(n.first(x).permute(0, 2, 3, 1), (-2, -2), (1, 2))
        windows = x.view(-1, 2, 4, 3, 4, 8).transpose(2, 3).reshape(-1, 16, 8)
        q, k, v = n.qkv(windows).view(-1, 16, 3, 2, 4).permute(2, 0, 3, 1, 4)
        y = ((q * 0.5 @ k.transpose(2, 3) + n.offsets).softmax(-1) @ v).transpose(1, 2)
        y = n.within(y.reshape(-1, 4, 4, 8).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return (
            y.reshape(-1, 2, 3, 4, 4, 5).transpose(2, 3).reshape(-1, 8, 12, 5).permute(0, 3, 1, 2)
        )

    net = Net(run, first=conv(3, 8), qkv=nn.Linear(8, 24), within=conv(8, 5))
    net.offsets = nn.Parameter(torch.randn(2, 16, 16))
    return net, IMAGE


def spelled_out():
    def run(n, x):
        x = n.first(x)
        centred = x - x.mean(1, keepdim=True)
        x = centred / (centred.pow(2).mean(1, keepdim=True) + 1e-3).sqrt()
        x = n.gamma[:, None, None] * x + n.beta[:, None, None]
        x = n.second(0.5 * x * (1 + torch.erf(x / 2**0.5)))
        x = n.third(0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x**3))))
        x = n.fourth(x * F.hardsigmoid(x))
        return x * F.relu6(x + 3) / 6

    names = ["first", "second", "third", "fourth"]
    net = Net(run, **{name: conv(3 if name == "first" else 6, 6) for name in names})
    net.gamma, net.beta = (nn.Parameter(torch.rand(6) + 0.5) for _ in range(2))
    return net, IMAGE


ARCHITECTURES = [
    splitting,
    upscaling,
    functions,
    spatial_attention,
    series,
    encoder,
    decoder,
    shifted_windows,
    spelled_out,
]


def keras_transformer(layers, x):
    x = layers.Reshape((20, 8))(layers.Conv2D(8, 4, strides=4)(x))
    x = layers.Add()([x, layers.MultiHeadAttention(2, 4)(x, x)])
    x = layers.Dense(8, "gelu")(layers.LayerNormalization(gamma_initializer="random_normal")(x))
    x = layers.MaxPooling1D()(layers.Conv1D(6, 3, padding="causal", activation="hard_silu")(x))
    return layers.Dense(6)(layers.GlobalAveragePooling1D()(x))
