"""Small networks as users write them, and their ONNX files from the real exporters."""

import torch
from torch import nn
from torch.nn import functional as F


class Net(nn.Module):
    """`run(net, x)` is its forward pass, over the modules given by name."""

    def __init__(self, run, **modules):
        super().__init__()
        self.run = run
        for name, module in modules.items():
            self.add_module(name, module)

    def forward(self, x):
        return self.run(self, x)


def conv(inputs, outputs, kernel=3, **options):
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, **options)


def lenet():
    def run(n, x):
        x = F.max_pool2d(n.conv1(x).relu(), 2)
        return F.log_softmax(n.fc2(n.drop(n.fc1(x.view(x.size(0), -1)).tanh())), 1)

    return Net(
        run,
        conv1=nn.Conv2d(3, 5, 5),
        fc1=nn.Linear(5 * 6 * 8, 12),
        drop=nn.Dropout(),
        fc2=nn.Linear(12, 6),
    )


def residual():
    def run(n, x):
        x = n.stem((x - torch.tensor([0.1, 0.2, 0.3]).view(1, 3, 1, 1)) / 0.7)
        return n.fc(F.relu(x + n.branch(x)).mean((2, 3)))

    stem = nn.Sequential(
        conv(3, 8), nn.ReLU(), nn.BatchNorm2d(8), nn.MaxPool2d(3, 2, ceil_mode=True)
    )
    return Net(
        run,
        stem=stem,
        branch=nn.Sequential(conv(8, 8, groups=2), nn.BatchNorm2d(8)),
        fc=nn.Linear(8, 6),
    )


def mobile():
    def run(n, x):
        x = n.body(x)
        return n.head(x * n.gate(x))

    body = nn.Sequential(conv(3, 8, stride=2), nn.Hardswish(), conv(8, 8, 5, groups=8), nn.ReLU6())
    gate = nn.Sequential(
        nn.AdaptiveAvgPool2d(1), conv(8, 4, 1), nn.SiLU(), conv(4, 8, 1), nn.Hardsigmoid()
    )
    head = nn.Sequential(
        nn.MaxPool2d((8, 10)),
        nn.Flatten(),
        nn.Linear(8, 9),
        nn.BatchNorm1d(9),
        nn.PReLU(),
        nn.Linear(9, 6),
    )
    return Net(run, body=body, gate=gate, head=head)


def hourglass():
    def run(n, x):
        a = F.leaky_relu(n.first(x), 0.1)
        b = n.middle(F.avg_pool2d(a, 3, 2, 1))
        wide = F.interpolate(b, size=a.shape[2:], mode="bilinear")
        return n.last(torch.cat([a, n.up(b), wide, F.interpolate(b, scale_factor=2)], 1))

    return Net(
        run,
        first=conv(3, 4),
        middle=conv(4, 5),
        up=nn.ConvTranspose2d(5, 3, 3, 2, 1, 1),
        last=conv(17, 6, 1),
    )


def shuffled():
    def run(n, x):
        x = F.interpolate(x, size=(9, 11), mode="bilinear", align_corners=True)
        x = n.first(F.pad(x, (1, 0, 2, 1))).clamp(-0.5, 0.7)
        batch, _, height, width = x.shape
        x = x.view(batch, 2, 3, height, width).transpose(1, 2).reshape(batch, 6, height, width)
        x = n.second(x) * x.mean(1, keepdim=True).sigmoid()
        return n.fc(F.normalize((x - x.tanh()).flatten(1)) * 8)

    return Net(
        run, first=nn.Conv2d(3, 6, 3, 2), second=conv(6, 6, groups=3), fc=nn.Linear(6 * 5 * 5, 6)
    )


TORCH_NETWORKS = [lenet, residual, mobile, hourglass, shuffled]


def export_torch(network, path, dynamo, opset):
    torch.manual_seed(0)
    model = network()
    model(torch.randn(32, 3, 16, 20) * 2 + 1)  # Gives batch norm statistics.
    any_batch = (
        {"dynamic_shapes": [{0: "batch"}]} if dynamo else {"dynamic_axes": {"x": {0: "batch"}}}
    )
    torch.onnx.export(
        model.eval(),
        (torch.randn(2, 3, 16, 20),),
        path,
        input_names=["x"],
        dynamo=dynamo,
        opset_version=opset,
        **any_batch,
    )


def keras_classifier(layers, x):
    x = layers.Conv2D(6, 3, strides=2, padding="same")(layers.Rescaling(0.5, -0.1)(x))
    x = layers.MaxPooling2D()(layers.ReLU(6)(layers.BatchNormalization()(x)))
    x = layers.BatchNormalization()(layers.Dense(10, "relu")(layers.Flatten()(x)))
    return layers.Dense(6, "softmax")(layers.Dropout(0.2)(x))


def keras_mobile(layers, x):
    x = layers.SeparableConv2D(8, 3, activation="swish")(layers.ZeroPadding2D(((0, 1), (0, 1)))(x))
    gate = layers.Dense(8, "hard_sigmoid")(layers.GlobalAveragePooling2D()(x))
    x = layers.Multiply()([x, layers.Reshape((1, 1, 8))(gate)])
    x = layers.Add()([x, layers.LeakyReLU(0.2)(layers.DepthwiseConv2D(3, padding="same")(x))])
    return layers.Dense(6)(layers.GlobalMaxPooling2D()(x))


def keras_unet(layers, x):
    a = layers.Conv2D(4, 3, padding="same", activation="relu")(x)
    b = layers.Conv2D(5, 3, padding="same", activation="tanh")(layers.AveragePooling2D(2)(a))
    ups = [
        layers.Conv2DTranspose(3, 3, strides=2, padding="same")(b),
        layers.UpSampling2D(interpolation="bilinear")(b),
    ]
    return layers.Conv2D(6, 1)(layers.Concatenate()([a, *ups]))


KERAS_NETWORKS = [keras_classifier, keras_mobile, keras_unet]


def export_keras(network, path, opset):
    import keras
    import tensorflow as tf
    import tf2onnx

    keras.utils.set_random_seed(0)
    x = keras.Input((16, 20, 3))
    model = keras.Model(x, network(keras.layers, x))
    for _ in range(20):
        model(tf.random.normal((8, 16, 20, 3), 1, 2), training=True)
    signature = [tf.TensorSpec((None, 16, 20, 3), name="x")]
    tf2onnx.convert.from_function(tf.function(model), signature, opset=opset, output_path=str(path))
    return model
