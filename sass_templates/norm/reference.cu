// The elements that share their statistics: a box of images, channels and pixels.
struct Set {
  __device__ double size() const { return static_cast<double>(images * channels * pixels); }

  template <class Visit>
  __device__ void for_each(Visit visit) const {
    Index i = image, k = channel, j = pixel;
#pragma unroll 1
    while (i < image + images) {
      visit(i, k, j);
      if (++j < pixel + pixels) continue;
      j = pixel;
      if (++k == channel + channels) k = channel, ++i;
    }
  }

  Index image, images, channel, channels, pixel, pixels;
};

constexpr double unit = 0x1p-24;

__device__ bool is_batch(const Problem& p) {
  return p.mode == Mode::batch || p.mode == Mode::frozen_batch;
}

__device__ bool is_softmax(const Problem& p) {
  return p.mode == Mode::softmax || p.mode == Mode::log_softmax;
}

__device__ Set channel_of(const Problem& p, Index channel) {
  return {0, p.n, channel, 1, 0, p.pixels};
}

__device__ Set set_of(const Problem& p, unsigned set) {
  if (is_batch(p)) return channel_of(p, set);
  const unsigned groups = p.groups, pixels = p.pixels, width = static_cast<unsigned>(p.c) / groups;
  if (p.mode == Mode::group) return {set / groups, 1, set % groups * width, width, 0, pixels};
  return {set / pixels, 1, 0, p.c, set % pixels, 1};
}

// A formula that reaches Inf in one order of its terms may reach NaN in another.
__device__ Expected within(double value, double tolerance) {
  return {value, isinf(value) ? -1 : isfinite(tolerance) ? tolerance : 0};
}

// A set's elements share their sums, but lie in many rows. So the thread of a row takes the sets
// with its number, and fills their elements wherever they are. No `work` is declared, so every row
// has a thread.
template <class Fill>
__device__ void for_own_sets(const Problem& p, Index image, Index channel, Expected* row,
                             Fill fill) {
  const Index number = image * p.c + channel;
  Expected* const all = row - number * p.pixels;
#pragma unroll 1
  for (Index set = number; set < p.sets; set += p.n * p.c) {
    fill(set,
         [&](Index i, Index k, Index j) -> Expected& { return all[(i * p.c + k) * p.pixels + j]; });
  }
}

struct Moments {
  Expected mean, variance;
};

__device__ Moments moments_of(const Problem& p, Index number) {
  if (p.mode == Mode::frozen_batch) return {{p.frozen_mean(number)}, {p.frozen_variance(number)}};
  const Set set = set_of(p, number);
  const double pivot = p.mode == Mode::rms ? 0 : p.x(set.image, set.channel, set.pixel);
  double sum = 0, magnitude = 0, squares = 0;
  set.for_each([&](Index i, Index k, Index j) {
    const double x = p.x(i, k, j);
    sum += x, magnitude += fabs(x), squares += (x - pivot) * (x - pivot);
  });
  const double error = sum_error(set.size()), share = 1 / set.size();
  if (p.mode == Mode::rms) return {{}, {squares * share, error * squares * share}};
  const double mean = sum * share, mean_error = error * magnitude * share;
  const double variance = fabs(squares * share - (mean - pivot) * (mean - pivot));
  // The means of a set's parts are rounded before their spread is added up.
  const double variance_error = 2 * error * variance + 2 * sqrt(variance) * mean_error;
  return {{mean, mean_error}, {variance, variance_error}};
}

__device__ Expected rstd_of(const Problem& p, const Expected& variance) {
  const double value = rsqrt(variance.value + p.epsilon);
  return within(value, value * (variance.tolerance * value * value / 2 + 6 * unit));
}

__device__ void y(const Problem& p, Index image, Index channel, Expected* row) {
  for_own_sets(p, image, channel, row, [&](Index number, auto result) {
    const Set set = set_of(p, number);
    if (is_softmax(p)) {
      double greatest = -INFINITY, sum = 0;
      set.for_each([&](Index i, Index k, Index j) { greatest = fmax(greatest, p.x(i, k, j)); });
      set.for_each([&](Index i, Index k, Index j) {
        result(i, k, j).value = p.x(i, k, j) - greatest;
        sum += exp(result(i, k, j).value);
      });
      const double log_sum = log(sum);
      set.for_each([&](Index i, Index k, Index j) {
        const double value = result(i, k, j).value - log_sum;
        const double error = 2 * sum_error(p.c) - 4 * unit * value, share = exp(value);
        result(i, k, j) = p.mode == Mode::softmax ? within(share, share * error + 0x1p-147)
                                                  : Expected{value, isfinite(value) ? error : 0};
      });
      return;
    }
    const auto [mean, variance] = moments_of(p, number);
    const Expected rstd = rstd_of(p, variance);
    set.for_each([&, mean = mean](Index i, Index k, Index j) {
      const double gain = p.has_gain ? p.gain(k) : 1, bias = p.has_bias ? p.bias(k) : 0;
      const double centered = p.x(i, k, j) - mean.value, scaled = centered * rstd.value * gain;
      const double error = mean.tolerance * rstd.value + fabs(centered) * rstd.tolerance;
      result(i, k, j) =
          within(scaled + bias, error * fabs(gain) + 4 * unit * (fabs(scaled) + fabs(bias)));
    });
  });
}

__device__ Expected mean(const Problem& p, Index set) {
  const Expected mean = moments_of(p, set).mean;
  return within(mean.value, mean.tolerance);
}

__device__ Expected rstd(const Problem& p, Index set) {
  return rstd_of(p, moments_of(p, set).variance);
}

__device__ Expected blend(const Problem& p, double old, const Expected& latest, double factor) {
  const double kept = (1 - p.momentum) * old, added = p.momentum * factor * latest.value;
  return within(kept + added, factor * latest.tolerance + 8 * unit * (fabs(old) + fabs(added)));
}

__device__ Expected running_mean(const Problem& p, Index channel) {
  return blend(p, p.running_mean(channel), moments_of(p, channel).mean, 1);
}

__device__ Expected running_variance(const Problem& p, Index channel) {
  const double size = channel_of(p, channel).size();
  return blend(p, p.running_variance(channel), moments_of(p, channel).variance, size / (size - 1));
}

struct Saved {
  __device__ Saved(const Problem& p, Index set) {
    if (p.mode == Mode::frozen_batch) {
      mean = p.frozen_mean(set), rstd = rsqrt(p.frozen_variance(set) + p.epsilon);
    } else {
      mean = p.mode == Mode::rms ? 0 : p.saved_mean(set), rstd = p.saved_rstd(set);
    }
  }

  double mean, rstd;
};

struct Sum {
  __device__ void add(double term) { value += term, magnitude += fabs(term); }

  double value = 0, magnitude = 0;
};

// In every mode, dx = scale (g - offset - slope z), where offset and slope are sums over the set.
__device__ void dx(const Problem& p, Index image, Index channel, Expected* row) {
  for_own_sets(p, image, channel, row, [&](Index number, auto result) {
    const Set set = set_of(p, number);
    const bool has_sums = p.mode != Mode::frozen_batch;
    double mean = 0, rstd = 1;
    if (!is_softmax(p)) {
      const Saved saved(p, number);
      mean = saved.mean, rstd = saved.rstd;
    }
    Sum offset, slope;
    set.for_each([&](Index i, Index k, Index j) {
      const double g = p.dy(i, k, j) * (p.has_gain ? p.gain(k) : 1);
      const double z = is_softmax(p) ? p.forward_y(i, k, j) : (p.x(i, k, j) - mean) * rstd;
      result(i, k, j) = {g, has_sums ? z : 0};
      if (p.mode == Mode::softmax) {
        offset.add(g * z);
      } else if (p.mode == Mode::log_softmax) {
        slope.add(g);
      } else if (has_sums) {
        if (p.mode != Mode::rms) offset.add(g);
        slope.add(g * z);
      }
    });
    const double share = is_softmax(p) ? 1 : 1 / set.size(), error = 2 * sum_error(set.size());
    set.for_each([&](Index i, Index k, Index j) {
      auto [g, z] = result(i, k, j);
      const double scale = p.mode == Mode::softmax ? z : rstd;
      if (p.mode == Mode::log_softmax) z = exp(z);
      const double magnitude = share * (offset.magnitude + slope.magnitude * fabs(z));
      result(i, k, j) = within(scale * (g - share * (offset.value + slope.value * z)),
                               fabs(scale) * (12 * unit * fabs(g) + error * magnitude));
    });
  });
}

__device__ Expected dgain(const Problem& p, Index channel) {
  const Index group = channel / (p.c / p.groups);
  Sum sum;
  channel_of(p, channel).for_each([&](Index i, Index k, Index j) {
    const Index set = is_batch(p)             ? k
                      : p.mode == Mode::group ? i * p.groups + group
                                              : i * p.pixels + j;
    const Saved saved(p, set);
    sum.add(p.dy(i, k, j) * (p.x(i, k, j) - saved.mean) * saved.rstd);
  });
  return within(sum.value, (sum_error(p.n * p.pixels) + 8 * unit) * sum.magnitude);
}

__device__ Expected dbias(const Problem& p, Index channel) {
  Sum sum;
  channel_of(p, channel).for_each([&](Index i, Index k, Index j) { sum.add(p.dy(i, k, j)); });
  return within(sum.value, sum_error(p.n * p.pixels) * sum.magnitude);
}
