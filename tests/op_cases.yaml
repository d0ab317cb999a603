# Small models for the shared op check. graph/op_test.cc checks each one's gradients and fast
# kernels, and cli/models/test_litert.py its integer form. Both flatten the last layer into logits. Ops
# without weights stand behind a layer that has some, so that a gradient passes through them.
conv:
  input: [7, 6, 3]
  layers:
    - &mix {conv: {filters: 4, kernel: 1}}
    - conv: {filters: 5, kernel: 3}
conv_strided_same:
  input: [8, 7, 3]
  layers: [*mix, conv: {filters: 3, kernel: 3, stride: 2}]
conv_valid_oblong:
  input: [9, 8, 2]
  layers: [*mix, conv: {filters: 3, kernel: [2, 5], stride: [3, 1], padding: valid, bias: false}]
conv_explicit_padding:
  input: [8, 8, 2]
  layers: [*mix, conv: {filters: 3, kernel: 3, stride: 2, padding: [1, 3]}]
conv_stride_above_kernel:
  input: [12, 7, 2]
  layers: [*mix, conv: {filters: 3, kernel: 2, stride: 3}]
conv_dilated:
  input: [7, 9, 2]
  layers: [*mix, conv: {filters: 3, kernel: 3, dilation: [2, 3]}]
conv_grouped:
  input: [5, 5, 3]
  layers: [*mix, conv: {filters: 6, kernel: 3, groups: 2}]
depthwise:
  input: [6, 7, 3]
  layers: [*mix, conv: {kernel: 3, stride: 2, depthwise: true, batch_norm: true, activation: relu6}]
depthwise_multiplied:
  input: [5, 5, 3]
  layers: [*mix, conv: {filters: 8, kernel: 3, depthwise: true}]
conv_with_sparse_gradient:
  input: [10, 12, 2]
  layers:
    - conv: {filters: 16, kernel: 1}
    - conv: {filters: 8, kernel: 3, activation: relu}
    - max_pool: {size: 4}
conv_bias_and_batch_norm:
  input: [4, 4, 3]
  layers: [conv: {filters: 4, kernel: 3, bias: true, batch_norm: true, activation: relu}]
dense:
  input: [13]
  layers: [dense: {units: 9, activation: relu}, dense: {units: 5}]
dense_batch_norm:
  input: [6]
  layers: [dense: {units: 7, batch_norm: true}, batch_norm: {activation: relu6}]
batch_norm_alone:
  input: [4, 3, 2]
  layers: [batch_norm, *mix, relu, batch_norm: {epsilon: 1e-3}]
relu_alone:
  input: [6, 6, 2]
  layers: [*mix, avg_pool: {size: 2}, relu]
relu6_alone:
  input: [6, 6, 2]
  layers: [*mix, max_pool: {size: 2}, relu6]
max_pool_same:
  input: [7, 6, 2]
  layers: [*mix, max_pool: {size: 3, stride: 2, padding: same}]
max_pool_explicit_padding:
  input: [6, 6, 2]
  layers: [*mix, max_pool: {size: 3, stride: 2, padding: 1}]
avg_pool_same:
  input: [7, 8, 2]
  layers: [*mix, avg_pool: {size: [3, 2], stride: [2, 3], padding: same}]
global_avg_pool:
  input: [5, 3, 2]
  layers: [conv: {filters: 12, kernel: 1}, global_avg_pool, relu]
global_max_pool:
  input: [5, 3, 2]
  layers: [*mix, global_max_pool]
add:
  input: [4, 4, 3]
  layers:
    - *mix
    - conv: {filters: 4, kernel: 3}
    - add: {from: [conv_1, conv_2], activation: relu}
concat:
  input: [4, 4, 3]
  layers:
    - conv: {filters: 2, kernel: 1, activation: relu}
    - conv: {filters: 3, kernel: 3}
    - concat: {from: [conv_1, conv_2]}
    - concat: {from: [input, concat_1, conv_1]}
dropout:
  input: [4, 4, 3]
  layers:
    - *mix
    - dropout: {rate: 0.3}
    - concat: {from: [conv_1, dropout_1]}
    - conv: {filters: 3, kernel: 1}
conv_transpose:
  input: [3, 4, 2]
  layers: [*mix, conv_transpose: {filters: 3, kernel: 2, stride: 2, batch_norm: true, activation: relu}]
conv_transpose_overlapping:
  input: [4, 3, 2]
  layers: [*mix, conv_transpose: {filters: 3, kernel: [3, 4], stride: [2, 3]}]
conv_transpose_as_pytorch_pads:
  input: [3, 4, 2]
  layers: [*mix, conv_transpose: {filters: 3, kernel: 3, stride: 2, padding: [1, 0], output_padding: 1}]
resize_nearest:
  input: [3, 5, 2]
  layers: [*mix, resize: {scale: [2, 1.5]}, resize: {size: [4, 9], align_corners: true}]
resize_bilinear:
  input: [4, 5, 2]
  layers: [*mix, resize: {scale: 2, method: bilinear}]
resize_bilinear_corners:
  input: [5, 6, 2]
  layers: [*mix, resize: {size: [9, 4], method: bilinear, align_corners: true}]
pad:
  input: [3, 3, 2]
  layers: [*mix, pad: [1, 0, 2, 3], avg_pool: {size: 2}]
pool_ceil_mode:
  input: [8, 10, 2]
  layers:
    - *mix
    - max_pool: {size: 3, stride: 2, padding: 1, ceil_mode: true}
    - avg_pool: {size: 2, ceil_mode: true}
squeeze_and_excite:
  input: [4, 5, 3]
  layers:
    - *mix
    - global_avg_pool
    - dense: {units: 4, activation: hard_sigmoid}
    - mul: {from: [conv_1, dense_1]}
broadcasts:
  input: [4, 5, 3]
  layers:
    - *mix
    - mean: {axes: channels}
    - mul: {from: [mean_1, conv_1], activation: relu}
    - mean: {axes: width}
    - add: {from: [conv_1, mean_2]}
mean:
  input: [4, 5, 3]
  layers: [conv: {filters: 12, kernel: 1}, mean, relu6]
mean_over_height:
  input: [4, 5, 3]
  layers: [*mix, mean: {axes: height}]
mean_over_width_and_channels:
  input: [12, 5, 3]
  layers: [conv: {filters: 4, kernel: 1, activation: relu}, mean: {axes: [width, channels]}]
reshape_and_transpose:
  input: [4, 6, 3]
  layers:
    - *mix
    - reshape: [-1, 4, 8]
    - transpose: [width, height, channels]
    - conv: {filters: 3, kernel: 3}
    - transpose: [channels, height, width]
    - flatten
    - dense: {units: 7}
slice:
  input: [4, 5, 3]
  layers: [*mix, slice: {begin: 1, size: 2}, slice: {axis: height, begin: 2, size: 2}, slice: {axis: width, size: 3}]
three_axes:
  input: [3, 4, 2]
  layers:
    - *mix
    - reshape: [6, -1]
    - dense: {units: 5, batch_norm: true, activation: relu6}
    - transpose: [channels, width]
    - dense: {units: 4}
    - mean: {axes: width}
    - add: {from: [dense_2, mean_1]}
    - softmax
five_axes:
  input: [3, 4, 2]
  layers:
    - *mix
    - reshape: [2, 3, 2, -1]
    - tanh
    - transpose: [channels, height, width]
    - dense: {units: 3}
    - mean: {axes: height}
    - mul: {from: [dense_1, mean_1]}
    - concat: {from: [dense_1, mul_1]}
    - slice: {begin: 1, size: 4}
sigmoid:
  input: [3, 3, 2]
  layers: [conv: {filters: 4, kernel: 1, batch_norm: true, activation: sigmoid}]
tanh:
  input: [7]
  layers: [dense: {units: 9, activation: tanh}, dense: {units: 5}]
hard_swish:
  input: [3, 3, 2]
  layers: [conv: {filters: 4, kernel: 3, batch_norm: true, activation: hard_swish}]
hard_sigmoid_alone:
  input: [4, 4, 2]
  layers: [*mix, max_pool: {size: 2}, hard_sigmoid]
silu:
  input: [3, 3, 2]
  layers: [conv: {filters: 4, kernel: 1, activation: silu}]
leaky_relu:
  input: [3, 3, 2]
  layers: [*mix, leaky_relu: 0.2]
prelu:
  input: [3, 3, 2]
  layers: [conv: {filters: 4, kernel: 1, activation: prelu}, flatten, dense: {units: 6}, prelu]
softmax:
  input: [3, 3, 2]
  layers: [*mix, softmax, flatten, dense: {units: 9, batch_norm: true}, softmax]
l2_normalize:
  input: [3, 3, 4]
  layers: [conv: {filters: 12, kernel: 1}, l2_normalize]
layer_norm:
  input: [3, 3, 4]
  layers: [conv: {filters: 12, kernel: 1}, layer_norm, flatten, dense: {units: 16}, layer_norm: {epsilon: 0.1}]
layer_norm_of_tokens:
  input: [3, 4, 4]
  layers: [*mix, reshape: [6, 8], layer_norm]
tied_ranges:
  input: [3, 3, 2]
  layers:
    - *mix
    - conv: {name: gate, filters: 2, kernel: 1, activation: hard_sigmoid}
    - tanh: {from: conv_1}
    - concat: {from: [gate, conv_1]}
    - concat: {from: [conv_1, tanh_1]}
    - concat: {from: [concat_2, concat_1]}
gelu:
  input: [4, 3, 3]
  layers: [*mix, gelu, *mix, gelu: {approximate: true}]
smooth_activations:
  input: [4, 3, 3]
  layers: [*mix, elu: 0.7, *mix, mish, *mix, erf]
roots_and_logarithms:
  input: [4, 3, 3]
  layers: [*mix, softplus, sqrt, exp, log, pow: 1.5]
waves:
  input: [4, 3, 3]
  layers:
    - *mix
    - sin
    - cos: {from: conv_1}
    - nonzero
    - abs: {from: conv_1}
    - mul: {from: [cos_1, nonzero_1]}
    - concat: {from: [sin_1, mul_1, abs_1]}
difference_and_quotient:
  input: [4, 3, 4]
  layers:
    - *mix
    - sub: {from: [input, conv_1]}
    - tanh: {from: conv_1}
    - exp
    - div: {from: [sub_1, exp_1]}
sequence:
  input: [14, 3]
  layers:
    - conv1d: {filters: 4, kernel: 3, padding: causal, dilation: 2, batch_norm: true, activation: relu}
    - max_pool1d: {size: 2}
    - conv1d: {filters: 5, kernel: 2, padding: valid}
    - avg_pool1d: {size: 2}
products:
  input: [5, 3]
  layers:
    - dense: {name: a, units: 4}
    - dense: {name: b, from: input, units: 4}
    - matmul: {from: [a, b], transpose: true}
    - matmul: {from: [matmul_1, b]}
attention:
  input: [2, 3, 3]
  layers:
    - conv: {filters: 8, kernel: 1}
    - class_token
    - position_embedding
    - attention: 2
    - attention: {heads: 1, causal: true}
embedding:
  input: [6]
  layers: [embedding: {entries: 40, channels: 5}, position_embedding, dense: {units: 4}]
other_norms:
  input: [4, 5, 3]
  layers:
    - conv: {filters: 12, kernel: 1}
    - group_norm: 2
    - instance_norm: {from: conv_1}
    - rms_norm: {from: conv_1}
    - concat: {from: [group_norm_1, instance_norm_1, rms_norm_1]}
picking:
  input: [4, 5, 3]
  layers:
    - conv: {filters: 8, kernel: 1}
    - pad: {pixels: [1, 2], mode: reflect}
    - pixel_shuffle: 2
    - gather: {indices: [3, 0, 3, 7], axis: width}
    - max
    - concat: {from: [max_1, max_1], axis: height}
conv_transpose_grouped:
  input: [4, 3, 3]
  layers: [*mix, conv_transpose: {filters: 6, kernel: 3, stride: 2, groups: 2}]
# With channels in multiples of eight, a GPU takes its tuned kernels and fuses them.
wide_residual:
  input: [6, 6, 3]
  layers:
    - conv: {filters: 16, kernel: 3, batch_norm: true, activation: relu}
    - max_pool: {size: 3, stride: 2, padding: 1}
    - conv: {filters: 16, kernel: 3, batch_norm: true}
    - add: {from: [max_pool_1, conv_2], activation: relu}
    - conv: {filters: 8, kernel: 1, stride: 2}
wide_depthwise:
  input: [5, 4, 2]
  layers:
    - conv: {filters: 8, kernel: 1, activation: relu6}
    - conv: {kernel: 3, depthwise: true, batch_norm: true}
    - add: {from: [conv_1, conv_2]}
    - conv: {kernel: 3, stride: 2, depthwise: true}
    - global_avg_pool
    - dense: {units: 8}
# Layers named float_... are left in float, so these have no export.
float_layers:
  input: [6, 6, 3]
  layers:
    - *mix
    - conv: {name: float_conv, filters: 4, kernel: 3, batch_norm: true}
    - add: {from: [conv_1, float_conv]}
    - avg_pool: {name: float_pool, size: 2}
float_custom:
  input: [4, 4, 3]
  layers: [*mix, custom: {name: float_snake, op: snake, settings: {frequency: 0.5}}, *mix]
