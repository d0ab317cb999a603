// Losses, which tasks add to a step. Each gives one float32 value per sample, or per pixel
// of logits that are images.
#pragma once

#include "graph/ir/step_graph.h"

namespace octavo {

// Softmax cross-entropy of logits[N, C] and int32 labels[N]. The share `smoothing` of the target is
// spread evenly over all classes.
ValueId CrossEntropy(StepGraph& graph, ValueId logits, ValueId labels, double smoothing);

// The mean over logits[N, C] of the sigmoid cross-entropy, with a target of 1 for the label's logit
// and 0 for the others. A lone logit is that of the label 1.
ValueId BinaryCrossEntropy(StepGraph& graph, ValueId logits, ValueId labels);

// Of values[N, 1] and float32 labels[N].
ValueId SquaredError(StepGraph& graph, ValueId values, ValueId labels);

// Each loss times the weight of its label's class. No weights are all ones.
ValueId WeighLosses(StepGraph& graph, ValueId losses, ValueId labels,
                    const std::vector<float>& weights);

// From a loss for each pixel to its mean over each sample's pixels whose label is not negative.
ValueId LabelledMean(StepGraph& graph, ValueId losses, ValueId labels);

// One less the soft Dice score of softmax(logits[N, H, W, C]), averaged over the classes by their
// weights. No weights are all ones.
ValueId Dice(StepGraph& graph, ValueId logits, ValueId labels, std::vector<float> weights);

// The cosine between each of embeddings[N, D] and each of centres[C, D].
ValueId Cosines(StepGraph& graph, ValueId embeddings, ValueId centres);
// ArcFace's logits: the angle to the label's centre grows by `margin`.
ValueId AddMargin(StepGraph& graph, ValueId cosines, ValueId labels, double margin, double scale);

// The mean over each sample's rows of the divergence of softmax(logits / temperature) from the
// teacher's, times the temperature squared.
ValueId SoftDivergence(StepGraph& graph, ValueId logits, ValueId taught, double temperature);

// The mean over each sample's values.
ValueId SquaredDistance(StepGraph& graph, ValueId values, ValueId taught);

// The mean over each sample's logits of the cross-entropy of their sigmoids with `wanted`.
ValueId SigmoidCrossEntropy(StepGraph& graph, ValueId logits, ValueId wanted);

// Each loss times `factor`.
ValueId ScaleLosses(StepGraph& graph, ValueId losses, double factor);

// `a` moved towards `b` by that share.
ValueId MixLosses(StepGraph& graph, ValueId a, ValueId b, double share);

}  // namespace octavo
