// Pooling and its gradient in float64, as docs/convolution.md defines them.

// Coordinates along c, d, h and w.
struct Place {
  bool operator==(const Place&) const = default;

  Index at[4];
};

// The places from `first` up to, but not including, `end`.
struct Box {
  // The last axis runs fastest, which is the order that breaks ties.
  template <class Visit>
  __device__ void for_each(Visit visit) const {
    for (Index c = first[0]; c < end[0]; ++c) {
      for (Index d = first[1]; d < end[1]; ++d) {
        for (Index h = first[2]; h < end[2]; ++h) {
          for (Index w = first[3]; w < end[3]; ++w) visit(Place{c, d, h, w});
        }
      }
    }
  }

  Index first[4], end[4];
};

struct Axis {
  Index size, windows, window, pad, stride;
};

__device__ Axis axis_of(const Problem& p, int index) {
  if (index == 0) return {p.c, p.k, p.j, p.pad_c, p.stride_c};
  if (index == 1) return {p.d, p.m, p.t, p.pad_d, p.stride_d};
  if (index == 2) return {p.h, p.p, p.r, p.pad_h, p.stride_h};
  return {p.w, p.q, p.s, p.pad_w, p.stride_w};
}

__device__ Box elements_of(const Problem& p, const Place& window) {
  Box box;
  for (int i = 0; i < 4; ++i) {
    const Axis axis = axis_of(p, i);
    const Index start = window.at[i] * axis.stride - axis.pad;
    box.first[i] = max(start, Index{0});
    box.end[i] = min(start + axis.window, axis.size);
  }
  return box;
}

__device__ Box windows_that_hold(const Problem& p, const Place& element) {
  Box box;
  for (int i = 0; i < 4; ++i) {
    const Axis axis = axis_of(p, i);
    const Index padded = element.at[i] + axis.pad;
    box.first[i] = padded < axis.window ? 0 : (padded - axis.window) / axis.stride + 1;
    box.end[i] = min(padded / axis.stride + 1, axis.windows);
  }
  return box;
}

__device__ double input_at(const Problem& p, Index n, const Place& place) {
  return p.input(n, place.at[0], place.at[1], place.at[2], place.at[3]);
}

// What an average divides by.
__device__ double counted(const Problem& p, const Box& box) {
  if (p.mode == Mode::average_with_padding) return double(p.j) * p.t * p.r * p.s;
  double count = 1;
  for (int i = 0; i < 4; ++i) count *= box.end[i] - box.first[i];
  return count;
}

struct Window {
  __device__ Window(const Problem& p, Index n, const Box& box) {
    box.for_each([&](const Place& place) {
      const double value = input_at(p, n, place);
      if (terms == 0 || (!isnan(greatest) && (isnan(value) || value > greatest))) {
        greatest = value;
        winner = place;
      }
      sum += value;
      squares += value * value;
      ++terms;
    });
  }

  Index terms = 0;
  double sum = 0, squares = 0, greatest = 0;
  Place winner{};
};

// No partial sum is likely to be much above the total and four times the root of the squares.
__device__ double error_of_sum(Index terms, double sum, double squares) {
  return sum_error(terms) * (fabs(sum) + 4 * sqrt(squares));
}

__device__ Expected pooled(const Problem& p, Index n, const Place& output) {
  const Box box = elements_of(p, output);
  const Window window(p, n, box);
  if (p.mode == Mode::max) return {window.greatest, 0};
  if (p.mode == Mode::l2) {
    return {sqrt(window.squares), sum_error(window.terms) * sqrt(window.squares)};
  }
  const double count = counted(p, box);
  return {window.sum / count, error_of_sum(window.terms, window.sum, window.squares) / count};
}

__device__ Expected gradient(const Problem& p, Index n, const Place& element) {
  Index shares = 0;
  double sum = 0, squares = 0;
  windows_that_hold(p, element).for_each([&](const Place& output) {
    const auto& [k, m, row, column] = output.at;
    double share = p.output_gradient(n, k, m, row, column);
    const Box box = elements_of(p, output);
    if (p.mode == Mode::max || p.mode == Mode::l2) {
      const Window window(p, n, box);
      if (p.mode == Mode::max ? window.winner != element : window.squares == 0) return;
      if (p.mode == Mode::l2) share *= input_at(p, n, element) / sqrt(window.squares);
    } else {
      share /= counted(p, box);
    }
    sum += share;
    squares += share * share;
    ++shares;
  });
  if (p.mode == Mode::max && shares <= 1) return {sum, 0};
  const Index norm_terms = p.mode == Mode::l2 ? p.j * p.t * p.r * p.s : 0;
  return {sum, error_of_sum(shares + norm_terms, sum, squares)};
}

__device__ Expected result(const Problem& p, Index n, Index c, Index d, Index h, Index w) {
  return p.pass == Pass::forward ? pooled(p, n, {c, d, h, w}) : gradient(p, n, {c, d, h, w});
}
