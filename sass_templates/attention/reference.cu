// Attention in float64, a row at a time. The gradients take saved_o and saved_lse as given.
//
// Kernels find the scores in f32, and round the probabilities and the scores' gradients to 16 bits
// before they multiply by them. So each number here comes with a bound on its error.

using Bounded = Expected;

constexpr int most_head_dim = 256;
constexpr double usual_scale = 0x1p127;

__device__ double scale_of(const Problem& p) {
  return p.scale == usual_scale ? rsqrt(static_cast<double>(p.head_dim)) : p.scale;
}

// Of a rounding to the problem's type: the relative error, and the absolute one in underflow.
__device__ double rounding(const Problem& p) { return p.type == Type::f16 ? 0x1p-11 : 0x1p-8; }
__device__ double underflow(const Problem& p) { return p.type == Type::f16 ? 0x1p-25 : 0x1p-126; }

__device__ Index clamp(double value, Index least, Index most) {
  return min(max(static_cast<Index>(value), least), most);
}

// One row of a tensor of four extents.
struct Place {
  Index entry, head, row;
};

// Input's own operator asks for the type at each element, which would take most of the time.
template <class T>
__device__ const T* row_of(const Input<4>& tensor, Place place) {
  return static_cast<const T*>(tensor.data) + place.entry * tensor.strides[0] +
         place.head * tensor.strides[1] + place.row * tensor.strides[2];
}

template <class T>
__device__ Bounded dot(const T* left, const T* right, int count) {
  double sum = 0, magnitude = 0;
  for (int i = 0; i < count; ++i) {
    const double a = static_cast<float>(left[i]), b = static_cast<float>(right[i]);
    sum += a * b;
    magnitude += fabs(a) * fabs(b);
  }
  return {sum, sum_error(count) * magnitude};
}

__device__ __noinline__ Bounded dot(const Problem& p, const Input<4>& a, Place x, const Input<4>& b,
                                    Place y) {
  if (p.type == Type::f16) return dot(row_of<__half>(a, x), row_of<__half>(b, y), p.head_dim);
  return dot(row_of<__nv_bfloat16>(a, x), row_of<__nv_bfloat16>(b, y), p.head_dim);
}

// A weighted sum of rows. The weights' errors are independent, so they add as squares; four times
// the root of that is seven standard deviations. Equal weights all round one way, though.
struct RowSum {
  __device__ explicit RowSum(const Problem& problem) : p(problem) {
    for (Index i = 0; i < p.head_dim; ++i) sums[i] = squares[i] = 0;
  }

  __device__ __noinline__ void add(Bounded weight, const Input<4>& rows, Place place) {
    if (!(fabs(weight.value) > weight.tolerance)) may_vanish = true;
    if (p.type == Type::f16) return add(weight, row_of<__half>(rows, place), p.head_dim);
    add(weight, row_of<__nv_bfloat16>(rows, place), p.head_dim);
  }

  template <class T>
  __device__ void add(Bounded weight, const T* row, int count) {
    for (int i = 0; i < count; ++i) {
      const double element = static_cast<float>(row[i]), error = weight.tolerance * element;
      sums[i] += weight.value * element;
      squares[i] += error * error;
    }
  }

  __device__ __noinline__ void store(Expected* row) const {
    for (Index i = 0; i < p.head_dim; ++i) {
      row[i] = {sums[i], 4 * sqrt(squares[i]) + rounding(p) * fabs(sums[i])};
      if (isinf(sums[i]) && may_vanish) row[i].tolerance = -1;
    }
  }

  const Problem& p;
  double sums[most_head_dim], squares[most_head_dim];
  bool may_vanish = false;  // A weight may round to zero, which turns an infinity into NaN.
};

// Queries and keys count from its start. A row that no sequence holds is in an empty one.
struct Sequence {
  __device__ __noinline__ Sequence(const Problem& problem, Index number)
      : p(problem), index(number) {
    if (index < 0 || index >= p.batch) return;
    first_query = p.has_q_offsets ? clamp(p.q_offsets(index), 0, p.q_len) : 0;
    queries = p.has_q_offsets ? clamp(p.q_offsets(index + 1), first_query, p.q_len) : p.q_len;
    queries -= first_query;
    first_key = p.has_kv_offsets ? clamp(p.kv_offsets(index), 0, p.kv_len) : 0;
    keys = p.has_kv_offsets ? clamp(p.kv_offsets(index + 1), first_key, p.kv_len) : p.kv_len;
    keys -= first_key;
    if (p.has_kv_lengths) keys = clamp(p.kv_lengths(index), 0, keys);
  }

  __device__ static Sequence of_query(const Problem& p, Index entry, Index row) {
    return {p, p.has_q_offsets ? holder(p, p.q_offsets, row) : entry};
  }

  __device__ static Sequence of_key(const Problem& p, Index entry, Index row) {
    return {p, p.has_kv_offsets ? holder(p, p.kv_offsets, row) : entry};
  }

  __device__ static Index holder(const Problem& p, const Input<1>& offsets, Index row) {
    Index index = -1;
    while (index < p.batch && offsets(index + 1) <= row) ++index;
    return index;
  }

  __device__ Place query_at(Index head, Index query) const {
    return {p.has_q_offsets ? 0 : index, head, first_query + query};
  }

  __device__ __noinline__ Place key_at(Index head, Index key) const {
    const Index kv_head = head / (p.heads / p.kv_heads);
    if (!p.has_page_table) return {p.has_kv_offsets ? 0 : index, kv_head, first_key + key};
    const Index page = clamp(p.page_table(index, key / p.page_size), 0, p.pages - 1);
    return {page, kv_head, key % p.page_size};
  }

  // What is added to a score: -Inf if the pair is hidden.
  __device__ __noinline__ double bias(Index head, Index query, Index key) const {
    const Index own = query + (p.diagonal == Diagonal::bottom_right ? keys - queries : 0);
    if (key < own - p.window_left || key > own + p.window_right) return -INFINITY;
    if (p.causal != Causal::none && key > own) return -INFINITY;
    if (!p.has_mask) return 0;
    const double given = p.mask(index % p.mask_batch, head % p.mask_heads, query % p.mask_rows,
                                key % p.mask_columns);
    if (p.mask_type != MaskType::bool_) return given;
    return given != 0 ? 0 : -INFINITY;
  }

  __device__ bool shows(Index head, Index query, Index key) const {
    return bias(head, query, key) != -INFINITY;
  }

  // `slope` gets the derivative of the score by the product of q and k.
  __device__ __noinline__ Bounded score(Index head, Index query, Index key, Bounded& slope) const {
    const Bounded product = dot(p, p.q, query_at(head, query), p.k, key_at(head, key));
    const double scale = scale_of(p);
    double value = product.value * scale, error = product.tolerance * fabs(scale);
    slope = {scale, 0};
    if (p.has_softcap) {
      const double ratio = tanh(value / p.softcap);  // The GPU's own tanh has 11 bits.
      value = p.softcap * ratio;
      error = fmin(error, p.softcap) + 0x1p-11 * fabs(value) + 0x1p-22 * p.softcap;
      slope = {scale * (1 - ratio * ratio), fabs(scale) * 2 * error / p.softcap};
    }
    const double added = bias(head, query, key), total = value + added;
    return {total, isfinite(total) ? error + 0x1p-22 * (1 + fabs(value) + fabs(added)) : 0};
  }

  // The error that it is given never takes it past 1, nor does the rounding of a saved log-sum-exp.
  __device__ __noinline__ static Bounded probability(Bounded score, Bounded log_sum) {
    const double excess = score.value - log_sum.value;
    const double exponent = excess > 0 && excess <= log_sum.tolerance ? 0 : excess;
    const double value = exp(exponent);
    const double most = exp(fmin(exponent + score.tolerance + log_sum.tolerance, 0.0));
    return {value, fmax(most - value, value * fmin(score.tolerance + log_sum.tolerance, 1.0))};
  }

  __device__ __noinline__ Bounded log_sum_exp(Index head, Index query) const {
    double most = p.has_sinks ? p.sinks(head) : -INFINITY;
    double sum = most == -INFINITY ? 0 : 1, errors = 0;
    for (Index key = 0; key < keys; ++key) {
      if (!shows(head, query, key)) continue;
      Bounded slope;
      const Bounded each = score(head, query, key, slope);
      if (each.value == -INFINITY) continue;
      const double next = fmax(most, each.value);
      const double shrink = exp(most - next), term = exp(each.value - next);
      sum = sum * shrink + term;
      errors = errors * shrink + term * each.tolerance;
      most = next;
    }
    if (sum == 0) return {-INFINITY, 0};
    const double value = most + log(sum);
    return {value, errors / sum + sum_error(keys) + 0x1p-22 * (1 + fabs(value))};
  }

  __device__ Bounded saved_log_sum(Place place) const {
    const double value = p.saved_lse(place.entry, place.head, place.row);
    return {value, isfinite(value) ? 0x1p-22 * fabs(value) : 0};
  }

  __device__ bool has_gradient(Index head, Index query, Index key) const {
    return shows(head, query, key) && saved_log_sum(query_at(head, query)).value != -INFINITY;
  }

  // The gradient by the product of q and k. The probability may have been rounded, too.
  __device__ __noinline__ Bounded product_gradient(Index head, Index query, Index key) const {
    const Place place = query_at(head, query);
    Bounded slope;
    const Bounded weight = probability(score(head, query, key, slope), saved_log_sum(place));
    const Bounded own = dot(p, p.o_gradient, place, p.v, key_at(head, key));
    const Bounded mean = dot(p, p.o_gradient, place, p.saved_o, place);
    const double excess = own.value - mean.value, value = weight.value * excess * slope.value;
    const double error = (weight.tolerance + underflow(p)) * fabs(excess) +
                         (weight.value + weight.tolerance) * (own.tolerance + mean.tolerance);
    return {value, error * fabs(slope.value) + weight.value * fabs(excess) * slope.tolerance +
                       1.5 * rounding(p) * fabs(value) + underflow(p) * (1 + fabs(slope.value))};
  }

  __device__ Bounded rounded(Bounded weight) const {
    return {weight.value, weight.tolerance + rounding(p) * weight.value + underflow(p)};
  }

  const Problem& p;
  Index index, first_query = 0, queries = 0, first_key = 0, keys = 0;
};

__device__ Expected lse(const Problem& p, Index entry, Index head, Index row) {
  const Sequence sequence = Sequence::of_query(p, entry, row);
  return sequence.log_sum_exp(head, row - sequence.first_query);
}

__device__ void o(const Problem& p, Index entry, Index head, Index row, Expected* result) {
  const Sequence sequence = Sequence::of_query(p, entry, row);
  const Index query = row - sequence.first_query;
  const Bounded log_sum = sequence.log_sum_exp(head, query);
  RowSum sum(p);
  bool has_weight = false;  // A row whose scores are all -Inf is like one that sees no key.
  for (Index key = 0; key < sequence.keys; ++key) {
    if (!sequence.shows(head, query, key)) continue;
    Bounded slope;
    const Bounded score = sequence.score(head, query, key, slope);
    has_weight |= score.value != -INFINITY;
    sum.add(sequence.rounded(Sequence::probability(score, log_sum)), p.v,
            sequence.key_at(head, key));
  }
  if (has_weight) return sum.store(result);
  for (Index i = 0; i < p.head_dim; ++i) result[i] = {0, 0};
}

__device__ void dq(const Problem& p, Index entry, Index head, Index row, Expected* result) {
  const Sequence sequence = Sequence::of_query(p, entry, row);
  const Index query = row - sequence.first_query;
  RowSum sum(p);
  for (Index key = 0; key < sequence.keys; ++key) {
    if (!sequence.has_gradient(head, query, key)) continue;
    sum.add(sequence.product_gradient(head, query, key), p.k, sequence.key_at(head, key));
  }
  sum.store(result);
}

// Calls add(sum, sequence, head, query, key) for each query that sees the key in that row.
template <class Add>
__device__ void sum_over_queries(const Problem& p, Place place, Expected* result, Add add) {
  const Sequence sequence = Sequence::of_key(p, place.entry, place.row);
  const Index key = place.row - sequence.first_key, group = p.heads / p.kv_heads;
  RowSum sum(p);
  for (Index head = place.head * group; head < (place.head + 1) * group; ++head) {
    for (Index query = 0; query < sequence.queries && key < sequence.keys; ++query) {
      if (sequence.has_gradient(head, query, key)) add(sum, sequence, head, query, key);
    }
  }
  sum.store(result);
}

__device__ void dk(const Problem& p, Index entry, Index kv_head, Index row, Expected* result) {
  const auto add = [&](RowSum& sum, const Sequence& sequence, Index head, Index query, Index key) {
    sum.add(sequence.product_gradient(head, query, key), p.q, sequence.query_at(head, query));
  };
  sum_over_queries(p, {entry, kv_head, row}, result, add);
}

__device__ void dv(const Problem& p, Index entry, Index kv_head, Index row, Expected* result) {
  const auto add = [&](RowSum& sum, const Sequence& sequence, Index head, Index query, Index key) {
    const Place place = sequence.query_at(head, query);
    Bounded slope;
    const Bounded score = sequence.score(head, query, key, slope);
    const Bounded weight = Sequence::probability(score, sequence.saved_log_sum(place));
    sum.add(sequence.rounded(weight), p.o_gradient, place);
  };
  sum_over_queries(p, {entry, kv_head, row}, result, add);
}

__device__ Expected dsinks(const Problem& p, Index head) {
  double sum = 0, error = 0;
  for (Index entry = 0; entry < p.q_batch; ++entry) {
    for (Index row = 0; row < p.q_len; ++row) {
      const Sequence sequence = Sequence::of_query(p, entry, row);
      const Place place = {entry, head, row};
      const Bounded log_sum = sequence.saved_log_sum(place);
      if (sequence.keys == 0 || log_sum.value == -INFINITY) continue;
      const Bounded sink = {p.sinks(head), 0x1p-21 * (1 + fmin(fabs(p.sinks(head)), 0x1p128))};
      const Bounded weight = Sequence::probability(sink, log_sum);
      const Bounded mean = dot(p, p.o_gradient, place, p.saved_o, place);
      sum -= weight.value * mean.value;
      error += weight.value * mean.tolerance +
               (weight.tolerance + weight.value * sum_error(p.q_batch * p.q_len) + 0x1p-126) *
                   fabs(mean.value);
    }
  }
  return {sum, error};
}
