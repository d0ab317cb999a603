"""Prints the samples per second of QAT steps with TensorFlow Model Optimization."""

import argparse
import os
from typing import Any

from peers import BATCHES, keep_freed_memory, samples_per_second

os.environ.update(TF_USE_LEGACY_KERAS="1", TF_CPP_MIN_LOG_LEVEL="3")

import tensorflow as tf
import tensorflow_model_optimization as tfmot
import tf_keras as keras
from tf_keras import layers


def conv(x: Any, filters: int, kernel: int = 3, stride: int = 1, relu: bool = True) -> Any:
    x = layers.Conv2D(filters, kernel, stride, "same", use_bias=False)(x)
    x = layers.BatchNormalization()(x)
    return layers.ReLU()(x) if relu else x


def mlp(x: Any) -> Any:
    for _ in range(2):
        x = layers.Dense(256, "relu")(x)
    return layers.Dense(11)(x)


def cnn(x: Any) -> Any:
    for filters in (32, 64):
        x = layers.MaxPool2D()(conv(conv(x, filters), filters))
    return layers.Dense(10)(layers.Dense(128, "relu")(layers.Flatten()(x)))


def resnet18(x: Any) -> Any:
    x = layers.MaxPool2D(3, 2, "same")(conv(x, 64, 7, 2))
    for filters in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = filters // x.shape[-1]
        skip = x if stride == 1 else conv(x, filters, 1, stride, relu=False)
        branch = conv(conv(x, filters, stride=stride), filters, relu=False)
        x = layers.ReLU()(layers.Add()([branch, skip]))
    return layers.Dense(1000)(layers.GlobalAveragePooling2D()(x))


def mobilenet_v2(x: Any) -> Any:
    network = keras.applications.MobileNetV2
    return network(input_tensor=x, weights=None, classifier_activation=None).output


def main() -> None:
    builders = {build.__name__: build for build in (mlp, cnn, resnet18, mobilenet_v2)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=builders, required=True)
    parser.add_argument("--threads", type=int, required=True)
    args = parser.parse_args()
    keep_freed_memory()
    tf.config.threading.set_intra_op_parallelism_threads(args.threads)
    batch, *shape = BATCHES[args.model]
    inputs = keras.Input(shape[1:] + shape[:1])
    model = tfmot.quantization.keras.quantize_model(
        keras.Model(inputs, builders[args.model](inputs))
    )
    samples = tf.random.normal([batch, *inputs.shape[1:]])
    labels = tf.random.uniform([batch], maxval=10, dtype=tf.int32)
    optimizer = keras.optimizers.legacy.SGD(1e-3, momentum=0.9)

    def step() -> Any:
        with tf.GradientTape() as tape:
            logits = model(samples, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        optimizer.minimize(loss, model.trainable_variables, tape=tape)
        return loss

    compiled = tf.function(step)
    print(samples_per_second(batch, lambda: compiled().numpy()))


if __name__ == "__main__":
    main()
