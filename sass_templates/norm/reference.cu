// The threads that share a set: one, a warp or a block. A set may have millions of elements.
struct Team {
  __device__ explicit Team(Index elements)
      : size(elements < 128    ? 1
             : elements < 1024 ? warp
                               : blockDim.x),
        rank(threadIdx.x % size) {}

  // Passes this team's share of the numbers below `count`.
  template <class Visit>
  __device__ void take_turns(Index count, Visit visit) const {
    const Index teams = blockDim.x / size;
#pragma unroll 1
    for (Index number = blockIdx.x * teams + threadIdx.x / size; number < count;
         number += gridDim.x * teams) {
      visit(number);
    }
  }

  // Every member gets the same bits.
  template <class Combine>
  __device__ double reduce(double value, Combine combine) const {
    if (size == 1) return value;
#pragma unroll 1
    for (unsigned distance = 1; distance < warp; distance *= 2) {
      value = combine(value, __shfl_xor_sync(~0U, value, distance));
    }
    if (size == warp) return value;
    double* const parts = of_warps();
    __syncthreads();
    if (rank % warp == 0) parts[rank / warp] = value;
    __syncthreads();
    value = parts[0];
#pragma unroll 1
    for (unsigned other = 1; other < size / warp; ++other) value = combine(value, parts[other]);
    return value;
  }
  __device__ double total(double value) const {
    return reduce(value, [](double a, double b) { return a + b; });
  }

  __device__ static double* of_warps() {
    __shared__ double parts[1024 / warp];
    return parts;
  }

  static constexpr unsigned warp = 32;
  unsigned size, rank;
};

// The elements that share their statistics: a box of images, channels and pixels, of which the
// images or the channels are only one.
struct Set {
  __device__ Index size() const { return images * channels * pixels; }

  // Passes this thread's elements.
  template <class Visit>
  __device__ void for_each(const Team& team, Visit visit) const {
    const unsigned width = pixels, lines_ahead = team.size / width, ahead = team.size % width;
    Index line = team.rank / width;
    unsigned j = team.rank % width;
#pragma unroll 1
    while (line < images * channels) {
      visit(image + (images > 1 ? line : 0), channel + (images > 1 ? 0 : line), pixel + j);
      line += lines_ahead, j += ahead;
      if (j >= width) j -= width, ++line;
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

template <class Visit>
__device__ void for_own_sets(const Problem& p, Visit visit) {
  const Team team(set_of(p, 0).size());
  team.take_turns(p.sets, [&](Index number) { visit(team, number); });
}

__device__ Expected& element(const Problem& p, Whole tensor, Index i, Index k, Index j) {
  return tensor.elements[(i * p.c + k) * p.pixels + j];
}

struct Moments {
  Expected mean, variance;
};

__device__ Moments moments_of(const Problem& p, const Team& team, Index number) {
  if (p.mode == Mode::frozen_batch) return {{p.frozen_mean(number)}, {p.frozen_variance(number)}};
  const Set set = set_of(p, number);
  const double pivot = p.mode == Mode::rms ? 0 : p.x(set.image, set.channel, set.pixel);
  double sum = 0, magnitude = 0, squares = 0;
  set.for_each(team, [&](Index i, Index k, Index j) {
    const double x = p.x(i, k, j);
    sum += x, magnitude += fabs(x), squares += (x - pivot) * (x - pivot);
  });
  sum = team.total(sum), magnitude = team.total(magnitude), squares = team.total(squares);
  const double error = sum_error(set.size()), share = 1.0 / set.size();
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

__device__ void y(const Problem& p, Whole y) {
  const auto result = [&](Index i, Index k, Index j) -> Expected& {
    return element(p, y, i, k, j);
  };
  for_own_sets(p, [&](const Team& team, Index number) {
    const Set set = set_of(p, number);
    if (is_softmax(p)) {
      double greatest = -INFINITY, sum = 0;
      set.for_each(team,
                   [&](Index i, Index k, Index j) { greatest = fmax(greatest, p.x(i, k, j)); });
      greatest = team.reduce(greatest, [](double a, double b) { return fmax(a, b); });
      set.for_each(team, [&](Index i, Index k, Index j) {
        result(i, k, j).value = p.x(i, k, j) - greatest;
        sum += exp(result(i, k, j).value);
      });
      const double log_sum = log(team.total(sum));
      set.for_each(team, [&](Index i, Index k, Index j) {
        const double value = result(i, k, j).value - log_sum;
        const double error = 2 * sum_error(p.c) - 4 * unit * value, share = exp(value);
        result(i, k, j) = p.mode == Mode::softmax ? within(share, share * error + 0x1p-147)
                                                  : Expected{value, isfinite(value) ? error : 0};
      });
      return;
    }
    const auto [mean, variance] = moments_of(p, team, number);
    const Expected rstd = rstd_of(p, variance);
    set.for_each(team, [&, mean = mean](Index i, Index k, Index j) {
      const double gain = p.has_gain ? p.gain(k) : 1, bias = p.has_bias ? p.bias(k) : 0;
      const double centered = p.x(i, k, j) - mean.value, scaled = centered * rstd.value * gain;
      const double error = mean.tolerance * rstd.value + fabs(centered) * rstd.tolerance;
      result(i, k, j) =
          within(scaled + bias, error * fabs(gain) + 4 * unit * (fabs(scaled) + fabs(bias)));
    });
  });
}

// Fills an output that has an element for each set.
template <class Function>
__device__ void fill_from_moments(const Problem& p, Whole output, Function function) {
  for_own_sets(p, [&](const Team& team, Index set) {
    const Moments moments = moments_of(p, team, set);
    if (team.rank == 0) output.elements[set] = function(set, moments);
  });
}

__device__ void mean(const Problem& p, Whole mean) {
  fill_from_moments(p, mean,
                    [](Index, Moments m) { return within(m.mean.value, m.mean.tolerance); });
}

__device__ void rstd(const Problem& p, Whole rstd) {
  fill_from_moments(p, rstd, [&](Index, Moments m) { return rstd_of(p, m.variance); });
}

__device__ Expected blend(const Problem& p, double old, const Expected& latest, double factor) {
  const double kept = (1 - p.momentum) * old, added = p.momentum * factor * latest.value;
  return within(kept + added, factor * latest.tolerance + 8 * unit * (fabs(old) + fabs(added)));
}

__device__ void running_mean(const Problem& p, Whole running) {
  fill_from_moments(p, running, [&](Index channel, Moments m) {
    return blend(p, p.running_mean(channel), m.mean, 1);
  });
}

__device__ void running_variance(const Problem& p, Whole running) {
  const double size = p.n * p.pixels;
  fill_from_moments(p, running, [&](Index channel, Moments m) {
    return blend(p, p.running_variance(channel), m.variance, size / (size - 1));
  });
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
  __device__ Sum of(const Team& team) const { return {team.total(value), team.total(magnitude)}; }

  double value = 0, magnitude = 0;
};

// In every mode, dx = scale (g - offset - slope z), where offset and slope are sums over the set.
__device__ void dx(const Problem& p, Whole dx) {
  const auto result = [&](Index i, Index k, Index j) -> Expected& {
    return element(p, dx, i, k, j);
  };
  for_own_sets(p, [&](const Team& team, Index number) {
    const Set set = set_of(p, number);
    const bool has_sums = p.mode != Mode::frozen_batch;
    double mean = 0, rstd = 1;
    if (!is_softmax(p)) {
      const Saved saved(p, number);
      mean = saved.mean, rstd = saved.rstd;
    }
    Sum offset, slope;
    set.for_each(team, [&](Index i, Index k, Index j) {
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
    offset = offset.of(team), slope = slope.of(team);
    const double share = is_softmax(p) ? 1 : 1.0 / set.size(), error = 2 * sum_error(set.size());
    set.for_each(team, [&](Index i, Index k, Index j) {
      auto [g, z] = result(i, k, j);
      const double scale = p.mode == Mode::softmax ? z : rstd;
      if (p.mode == Mode::log_softmax) z = exp(z);
      const double magnitude = share * (offset.magnitude + slope.magnitude * fabs(z));
      result(i, k, j) = within(scale * (g - share * (offset.value + slope.value * z)),
                               fabs(scale) * (12 * unit * fabs(g) + error * magnitude));
    });
  });
}

// Fills an output with each channel's sum of terms, which have a relative error of their own.
template <class Term>
__device__ void fill_with_sums(const Problem& p, Whole output, double term_error, Term term) {
  const Team team(p.n * p.pixels);
  team.take_turns(p.c, [&](Index channel) {
    Sum sum;
    channel_of(p, channel).for_each(team, [&](Index i, Index k, Index j) {
      sum.add(term(i, k, j));
    });
    sum = sum.of(team);
    const double error = sum_error(p.n * p.pixels) + term_error;
    if (team.rank == 0) output.elements[channel] = within(sum.value, error * sum.magnitude);
  });
}

__device__ void dgain(const Problem& p, Whole dgain) {
  const unsigned width = p.c / p.groups;
  fill_with_sums(p, dgain, 8 * unit, [&](Index i, Index k, Index j) {
    const Index set = is_batch(p)             ? k
                      : p.mode == Mode::group ? i * p.groups + static_cast<unsigned>(k) / width
                                              : i * p.pixels + j;
    const Saved saved(p, set);
    return p.dy(i, k, j) * (p.x(i, k, j) - saved.mean) * saved.rstd;
  });
}

__device__ void dbias(const Problem& p, Whole dbias) {
  fill_with_sums(p, dbias, 0, [&](Index i, Index k, Index j) { return p.dy(i, k, j); });
}
