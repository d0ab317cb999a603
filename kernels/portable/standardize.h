// Gives each row a mean of 0 and a variance of 1, on real values and on 16-bit ones.
#pragma once

#include "kernels/portable/fixed_point.h"
#include "kernels/portable/interpolation.h"
#include "kernels/portable/launch.h"

namespace octavo::portable {

// x[rows, C] -> y, statistics[2, rows] (mean, 1 / standard deviation)
template <class T, class L>
void StandardizeRows(L& launch, const Call& call) {
  const int64_t rows = call.input(0).rows(), n = call.input(0).columns();
  const T* x = call.In<T>(0);
  T* y = call.Out<T>(0);
  float *mean = call.Out<float>(1), *factor = mean + rows;
  const float epsilon = Widen(call.attrs<LayerNormAttrs>().epsilon), count = Widen(n);
  const bool centres = call.attrs<LayerNormAttrs>().centres;
  launch.ReduceRows(
      rows, n, Sum<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) { return Pair<float>{Widen(x[r * n + c])}; },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<float> total) {
        mean[r] = centres ? total.first / count : 0;
      });
  launch.ReduceRows(
      rows, n, Sum<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        const float offset = Widen(x[r * n + c]) - mean[r];
        return Pair<float>{offset * offset};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<float> total) {
        factor[r] = 1 / sqrtf(total.first / count + epsilon);
      });
  launch.Map(rows, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    y[r * n + c] = Narrow<T>((Widen(x[r * n + c]) - mean[r]) * factor[r]);
  });
}

// dy, y, statistics -> dx, means[2, rows] of dy and of dy * y (working space)
template <class T, class L>
void StandardizeRowsGradient(L& launch, const Call& call) {
  const int64_t rows = call.input(0).rows(), n = call.input(0).columns();
  const T *dy = call.In<T>(0), *y = call.In<T>(1);
  const float* factor = call.In<float>(2) + rows;
  T* dx = call.Out<T>(0);
  float *mean = call.Out<float>(1), *slope = mean + rows;
  const float count = Widen(n);
  const bool centres = call.attrs<LayerNormAttrs>().centres;
  launch.ReduceRows(
      rows, n, TwoSums(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        const float gradient = Widen(dy[r * n + c]);
        return Pair<float>{gradient, gradient * Widen(y[r * n + c])};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<float> total) {
        mean[r] = centres ? total.first / count : 0;
        slope[r] = total.second / count;
      });
  launch.Map(rows, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    const int64_t i = r * n + c;
    dx[i] = Narrow<T>((Widen(dy[i]) - mean[r] - Widen(y[i]) * slope[r]) * factor[r]);
  });
}

// LiteRT has no such operator, so the 16-bit form is a chain of those that it has. Over n values:
//
//   centred = x - x . (1 / n)
//   rough   = rsqrt(centred . centred + n epsilon)
//   unit    = centred * rough
//   fine    = rsqrt(unit . unit + n epsilon * rough * rough)
//   y       = unit * (fine * sqrt(n))
//
// A 16-bit sum of squares and its interpolated rsqrt serve only rows whose deviations are within a
// factor of 11. But `rough` may be wrong by a factor of three either way, since `fine` takes that
// out again. So all rows down to a thousandth of the input's range come out within 1%, and no
// scale inside the chain needs calibration. These are those scales.
struct StandardizingScales {
  // The constants n epsilon and sqrt(n) are stored as so many steps.
  static constexpr int32_t kConstantSteps = 1 << 14;

  OCTAVO_PORTABLE StandardizingScales(float input, int64_t n, LayerNormAttrs attrs) {
    const float count = Widen(n), epsilon = Max(Widen(attrs.epsilon), 1e-12F);
    const float largest_deviation = input * (INT16_MAX / 3.3F);
    share = 1 / count;
    centred = attrs.centres ? 2 * input : input;
    squares = count * Max(largest_deviation * largest_deviation, 4 * epsilon) / INT16_MAX;
    rough = 8 / sqrtf(128 * squares) / INT16_MAX;
    // No value of a long row lies more than 64 deviations out.
    unit = 0x1p-13F * Min(1.0F, 64 / sqrtf(count));
    summed_epsilon = count * epsilon;
    root = sqrtf(count);
  }

  OCTAVO_PORTABLE int32_t EpsilonSteps() const {
    return static_cast<int32_t>(RoundHalfAway(summed_epsilon / squares));
  }

  float share, centred, squares, rough, unit, unit_squares = 0x3p-13F, fine = 0x1p-12F;
  float summed_epsilon, root;
};

// The whole numbers of that chain.
struct StandardizingSteps {
  static constexpr int kWords = 17;
  Multiplier mean, squares, unit, unit_squares, epsilon, output;
  Multiplier rough, fine;  // For TFLite Micro, in place of the tables.
  int32_t epsilon_steps;
};

// input qparams, output qparams -> StandardizingSteps, the tables of `rough` and of `fine`
template <bool kForMicro, class L>
void PrepareStandardizing(L& launch, const Call& call) {
  const QuantParams *x = call.In<QuantParams>(0), *y = call.In<QuantParams>(1);
  StandardizingSteps* steps = call.Out<StandardizingSteps>(0);
  int16_t* tables = call.Out<int16_t>(1);
  const auto attrs = call.attrs<LayerNormAttrs>();
  const int n = call.attrs<CountAttrs>().count;
  launch.Map(2, kInterpolatedEntries, [=] OCTAVO_PORTABLE(int64_t is_fine, int64_t i) {
    const StandardizingScales s(x->scale, n, attrs);
    const float from = is_fine != 0 ? s.unit_squares : s.squares,
                to = is_fine != 0 ? s.fine : s.rough;
    tables[is_fine * kInterpolatedEntries + i] = InterpolatedEntry(
        i, from, 0, to, [=](float at) { return at <= 0 ? INT16_MAX * to : 1 / sqrtf(at); });
    if (is_fine + i > 0) return;
    const auto of_dot = [](float a, float b, float dot) {
      return kForMicro ? MulMultiplier(a, b, dot) : ProductMultiplier(a, b, dot);
    };
    *steps = {of_dot(x->scale, s.share, x->scale),
              of_dot(s.centred, s.centred, s.squares),
              MulMultiplier(s.centred, s.rough, s.unit),
              of_dot(s.unit, s.unit, s.unit_squares),
              MulMultiplier(s.rough * s.summed_epsilon, s.rough, s.unit_squares),
              MulMultiplier(s.unit, s.fine * s.root, y->scale),
              MultiplierOf(1 / (sqrt(double{s.squares}) * s.rough)),
              MultiplierOf(1 / (sqrt(double{s.unit_squares}) * s.fine)),
              s.EpsilonSteps()};
  });
}

struct StandardizedRow {
  int32_t mean, rough, fine;
};

// LiteRT interpolates its table, whereas TFLite Micro takes Newton's steps.
template <bool kForMicro>
OCTAVO_PORTABLE int32_t Int16InverseRoot(int32_t steps, const int16_t* table,
                                         Multiplier to_output) {
  constexpr int kBits = 20;
  if (!kForMicro) return Interpolate(table, steps);
  if (steps == 0) return INT16_MAX;
  const Multiplier root = fixed_point::InverseRoot(SaturatedToInt16(steps));
  return SaturatedToInt16(
      RescaleRoundingTwice(RescaleRoundingTwice(1, {root.mantissa, root.exponent + kBits}),
                           {to_output.mantissa, to_output.exponent - kBits}));
}

// quantized values[rows, C], StandardizingSteps, tables -> quantized values, StandardizedRows
template <bool kForMicro, class L>
void Int16Standardize(L& launch, const Call& call) {
  const int64_t count = call.input(0).rows(), n = call.input(0).columns();
  const int16_t *x = call.In<int16_t>(0), *tables = call.In<int16_t>(2);
  const StandardizingSteps* steps = call.In<StandardizingSteps>(1);
  int16_t* y = call.Out<int16_t>(0);
  StandardizedRow* rows = call.Out<StandardizedRow>(1);
  const bool centres = call.attrs<LayerNormAttrs>().centres;
  launch.ReduceRows(
      count, n, Sum<int64_t>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) { return Pair<int64_t>{x[r * n + c]}; },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<int64_t> total) {
        rows[r].mean = SaturatedToInt16(RescaleRoundingOnce(total.first, steps->mean));
      });
  // The output holds each of the chain's long rows in turn.
  launch.ReduceRows(
      count, n, Sum<int64_t>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        const int32_t offset = x[r * n + c] - rows[r].mean;
        const int32_t centred =
            centres ? SaturatedToInt16((offset + (offset > 0 ? 1 : 0)) >> 1) : x[r * n + c];
        y[r * n + c] = static_cast<int16_t>(centred);
        return Pair<int64_t>{centred * centred};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<int64_t> total) {
        rows[r].rough = Int16InverseRoot<kForMicro>(
            RescaleRoundingOnce(total.first, steps->squares) + steps->epsilon_steps, tables,
            steps->rough);
      });
  launch.ReduceRows(
      count, n, Sum<int64_t>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        const int32_t unit =
            SaturatedToInt16(RescaleRoundingTwice(y[r * n + c] * rows[r].rough, steps->unit));
        y[r * n + c] = static_cast<int16_t>(unit);
        return Pair<int64_t>{unit * unit};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<int64_t> total) {
        rows[r].fine = Int16InverseRoot<kForMicro>(
            RescaleRoundingOnce(total.first, steps->unit_squares) +
                RescaleRoundingTwice(rows[r].rough * rows[r].rough, steps->epsilon),
            tables + kInterpolatedEntries, steps->fine);
      });
  launch.Map(count, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    y[r * n + c] = static_cast<int16_t>(
        SaturatedToInt16(RescaleRoundingTwice(y[r * n + c] * rows[r].fine, steps->output)));
  });
}

template <class L>
void AddStandardizeKernels(KernelTable<L>& table) {
  table.template Add<float>("standardize_rows", StandardizeRows<float, L>);
  table.template Add<BFloat16>("standardize_rows", StandardizeRows<BFloat16, L>);
  table.template Add<float>("standardize_rows_gradient", StandardizeRowsGradient<float, L>);
  table.template Add<BFloat16>("standardize_rows_gradient", StandardizeRowsGradient<BFloat16, L>);
  table.template Add<float>("prepare_standardizing", PrepareStandardizing<false, L>);
  table.template Add<float>("prepare_standardizing:micro", PrepareStandardizing<true, L>);
  table.template Add<int16_t>("standardize_rows", Int16Standardize<false, L>);
  table.template Add<int16_t>("standardize_rows:micro", Int16Standardize<true, L>);
}

inline Signatures StandardizeSignatures() {
  const std::vector<std::string> norm = AttributeNames<LayerNormAttrs>();
  return {{"standardize_rows", "Float x", "Same y[=], F32 statistics", norm},
          {"standardize_rows_gradient", "Float dy, Same y[=], F32 statistics",
           "Same dx[=], F32 means", norm},
          {"prepare_standardizing prepare_standardizing:micro",
           "F32 input_qparams[2], F32 output_qparams[2]", "I32 steps[17], I16 tables[1026]",
           AttributeNames<LayerNormAttrs, CountAttrs>()},
          {"standardize_rows standardize_rows:micro", "I16 x, I32 steps[17], I16 tables[1026]",
           "I16 y[=], I32 of_rows", norm}};
}

}  // namespace octavo::portable
