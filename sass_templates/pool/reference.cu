// Pooling and its gradient in float64, as docs/convolution.md defines them.

// Coordinates along c, d, h and w.
struct Place {
  bool operator==(const Place&) const = default;

  Index at[4];
};

// The places from `first` up to, but not including, `end`, at intervals of `step`.
struct Box {
  // The last axis runs fastest, which is the order that breaks ties.
  template <class Visit>
  __device__ void for_each(Visit visit) const {
    for (Index c = first[0]; c < end[0]; c += step[0]) {
      for (Index d = first[1]; d < end[1]; d += step[1]) {
        for (Index h = first[2]; h < end[2]; h += step[2]) {
          for (Index w = first[3]; w < end[3]; w += step[3]) visit(Place{c, d, h, w});
        }
      }
    }
  }

  __device__ double count() const {
    double count = 1;
    for (int i = 0; i < 4; ++i) count *= (end[i] - first[i] + step[i] - 1) / step[i];
    return count;
  }

  // For a place that is within its ends.
  __device__ bool meets(const Place& place) const {
    bool meets = true;
    for (int i = 0; i < 4; ++i) meets &= (place.at[i] - first[i]) % step[i] == 0;
    return meets;
  }

  Index first[4], end[4], step[4];
};

struct Axis {
  __device__ Index reach() const { return dilation * (window - 1) + 1; }

  Index size, windows, window, pad, extra_pad, stride, dilation;
};

__device__ Axis axis_of(const Problem& p, int index) {
  if (index == 0) return {p.c, p.k, p.j, p.pad_c, p.extra_pad_c, p.stride_c, p.dilation_c};
  if (index == 1) return {p.d, p.m, p.t, p.pad_d, p.extra_pad_d, p.stride_d, p.dilation_d};
  if (index == 2) return {p.h, p.p, p.r, p.pad_h, p.extra_pad_h, p.stride_h, p.dilation_h};
  return {p.w, p.q, p.s, p.pad_w, p.extra_pad_w, p.stride_w, p.dilation_w};
}

__device__ Box elements_of(const Problem& p, const Place& window, bool with_padding = false) {
  Box box;
  for (int i = 0; i < 4; ++i) {
    const Axis axis = axis_of(p, i);
    const Index start = window.at[i] * axis.stride - axis.pad;
    const Index later_pad = with_padding ? axis.pad + axis.extra_pad : 0;
    box.first[i] = start;
    while (box.first[i] < 0 && !with_padding) box.first[i] += axis.dilation;
    box.end[i] = min(start + axis.reach(), axis.size + later_pad);
    box.step[i] = axis.dilation;
  }
  return box;
}

// A dilated one may yet step over the element.
__device__ Box windows_that_span(const Problem& p, const Place& element) {
  Box box;
  for (int i = 0; i < 4; ++i) {
    const Axis axis = axis_of(p, i);
    const Index padded = element.at[i] + axis.pad;
    box.first[i] = padded < axis.reach() ? 0 : (padded - axis.reach()) / axis.stride + 1;
    box.end[i] = min(padded / axis.stride + 1, axis.windows);
    box.step[i] = 1;
  }
  return box;
}

__device__ Index index_of(const Problem& p, const Place& place) {
  return (place.at[1] * p.h + place.at[2]) * p.w + place.at[3];
}

__device__ double input_at(const Problem& p, Index n, const Place& place) {
  return p.input(n, place.at[0], place.at[1], place.at[2], place.at[3]);
}

// What an average divides by.
__device__ double counted(const Problem& p, const Place& window) {
  return fmax(elements_of(p, window, p.mode == Mode::average_with_padding).count(), 1.0);
}

__device__ __noinline__ double raised(double base, double exponent) { return pow(base, exponent); }

__device__ double power_of(const Problem& p) { return double(p.power) / p.power_divisor; }

struct Window {
  __device__ Window(const Problem& p, Index n, const Box& box) {
    box.for_each([&](const Place& place) {
      const double value = input_at(p, n, place);
      if (terms == 0 || (!isnan(greatest) && (isnan(value) || value > greatest))) {
        greatest = value;
        winner = place;
      }
      largest = fmax(largest, fabs(value));
      sum += value;
      squares += value * value;
      ++terms;
    });
    if (p.mode != Mode::lp) return;
    // Without a scale, a high power would leave even float64's range.
    const double scale = largest > 0 && isfinite(largest) ? largest : 1;
    double powers = 0;
    box.for_each([&](const Place& place) {
      powers += raised(fabs(input_at(p, n, place)) / scale, power_of(p));
    });
    norm = scale * raised(powers, 1 / power_of(p));
    // The root divides the sum's error by the power, and its own exponent is rounded.
    norm_error = sum_error(terms) * (1 + 3 / power_of(p));
  }

  Index terms = 0;
  double sum = 0, squares = 0, greatest = -INFINITY, largest = 0;
  double norm = 0, norm_error = 0;  // For lp. The error is relative.
  Place winner{};
};

// No partial sum is likely to be much above the total and four times the root of the squares.
__device__ double error_of_sum(Index terms, double sum, double squares) {
  return sum_error(terms) * (fabs(sum) + 4 * sqrt(squares));
}

__device__ Expected pooled(const Problem& p, Index n, const Place& output) {
  const Window window(p, n, elements_of(p, output));
  if (p.mode == Mode::max) return {window.greatest, 0};
  if (p.mode == Mode::l2) {
    return {sqrt(window.squares), sum_error(window.terms) * sqrt(window.squares)};
  }
  if (p.mode == Mode::lp) return {window.norm, window.norm_error * window.norm};
  const double count = counted(p, output);
  return {window.sum / count, error_of_sum(window.terms, window.sum, window.squares) / count};
}

__device__ Expected gradient(const Problem& p, Index n, const Place& element) {
  Index shares = 0;
  double sum = 0, squares = 0, error_of_shares = 0;
  windows_that_span(p, element).for_each([&](const Place& output) {
    const Box box = elements_of(p, output);
    if (!box.meets(element)) return;
    const auto& [k, m, row, column] = output.at;
    double share = p.output_gradient(n, k, m, row, column);
    if (p.has_indices) {
      if (p.saved_indices(n, k, m, row, column) != index_of(p, element)) return;
    } else if (p.mode == Mode::average || p.mode == Mode::average_with_padding) {
      share /= counted(p, output);
    } else {
      const Window window(p, n, box);
      const double x = input_at(p, n, element);
      if (p.mode == Mode::max) {
        if (window.winner != element) return;
      } else if (p.mode == Mode::l2) {
        if (window.squares == 0) return;
        share *= x / sqrt(window.squares);
      } else {
        if (x == 0) return;
        const double whole = fabs(share);
        share *= (isnan(x) ? x : copysign(1.0, x)) * raised(fabs(x) / window.norm, power_of(p) - 1);
        // In f32, the power may be too small to be a normal number.
        error_of_shares += fabs(share * (power_of(p) - 1)) * window.norm_error + whole * 0x1p-126;
      }
    }
    sum += share;
    squares += share * share;
    ++shares;
  });
  if (p.mode == Mode::max && shares <= 1) return {sum, 0};
  const Index norm_terms = p.mode == Mode::l2 ? p.j * p.t * p.r * p.s : 0;
  return {sum, error_of_sum(shares + norm_terms, sum, squares) + error_of_shares};
}

__device__ Expected result(const Problem& p, Index n, Index c, Index d, Index h, Index w) {
  return p.pass == Pass::forward ? pooled(p, n, {c, d, h, w}) : gradient(p, n, {c, d, h, w});
}

__device__ Expected indices(const Problem& p, Index n, Index c, Index d, Index h, Index w) {
  const Window window(p, n, elements_of(p, {c, d, h, w}));
  return {window.terms == 0 ? -1 : double(index_of(p, window.winner)), 0};
}
