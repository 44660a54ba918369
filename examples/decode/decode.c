/* Decodes tokens through a transformer with 4-bit weights and a paged cache, and checks every
 * step's logits against the CPU's. With no GPU: WARPWRIGHT_DEVICE=emulator ./decode --small */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <warpwright/attention.h>
#include <warpwright/linear.h>
#include <warpwright/tensor.h>

#include "model.h"

typedef uint16_t Bf16;

typedef struct Weights {
  ww_packing packing;
  void* packed;
} Weights;

typedef struct DeviceLayer {
  Weights qkv, out, gate_up, down;
  float *attention_gain, *feed_gain;
  Bf16* cache; /* [pages, page_size, kv_width]: each token's keys, and then its values. */
} DeviceLayer;

static ww_handle* handle;
static Model model;
static DeviceLayer layers[most_layers];
static Bf16 *state, *normal, *qkv, *attended, *inner; /* A row for each sequence. */
static int32_t *lengths, *page_table, *slots;         /* The last is [steps, batch]. */
static int sequence_pages;

static void check(ww_status status) {
  if (status == WW_SUCCESS) return;
  fprintf(stderr, "%s: %s\n", ww_status_name(status), ww_last_error());
  exit(EXIT_FAILURE);
}

/* `contents` may be null. */
static void* device_memory(size_t bytes, const void* contents) {
  void* memory = NULL;
  check(ww_allocate(handle, bytes, &memory));
  if (contents != NULL) check(ww_copy_to_device(handle, memory, contents, bytes));
  return memory;
}

static Bf16* activations(int rows, int columns) {
  return device_memory((size_t)rows * columns * sizeof(Bf16), NULL);
}

static Weights pack(const Matrix* matrix, ww_gate gate) {
  const size_t count = (size_t)matrix->rows * matrix->columns;
  void* codes = device_memory(count / 2, matrix->codes);
  void* scales = device_memory(count / group * sizeof(float), matrix->scales);
  const ww_weight_source source = {.size = sizeof source,
                                   .kind = WW_SOURCE_COMPRESSED_TENSORS,
                                   .type = WW_TYPE_F32,
                                   .weights = codes,
                                   .scales = scales};
  ww_packing packing =
      ww_packing_of(WW_WEIGHTS_INT4, WW_TYPE_BF16, matrix->rows, matrix->columns, group);
  packing.gate = gate;
  size_t bytes = 0;
  check(ww_packed_bytes(handle, &packing, &bytes));
  void* packed = device_memory(bytes, NULL);
  check(ww_pack_weights(handle, &packing, &source, packed, NULL));
  check(ww_check_packed(handle, &packing, packed, NULL));
  check(ww_free(handle, codes));
  check(ww_free(handle, scales));
  return (Weights){packing, packed};
}

/* A server hands pages out as sequences grow, so those of one sequence lie apart. */
static void make_page_table(Sizes sizes) {
  sequence_pages = (sizes.steps + sizes.page_size - 1) / sizes.page_size;
  int32_t table[sizes.batch][sequence_pages], rows[sizes.steps][sizes.batch];
  int free_pages = sizes.batch * sequence_pages;
  for (int position = 0; position < sizes.steps; ++position) {
    for (int sequence = 0; sequence < sizes.batch; ++sequence) {
      int32_t* page = &table[sequence][position / sizes.page_size];
      if (position % sizes.page_size == 0) *page = --free_pages;
      rows[position][sequence] = *page * sizes.page_size + position % sizes.page_size;
    }
  }
  page_table = device_memory(sizeof table, table);
  slots = device_memory(sizeof rows, rows);
  lengths = device_memory(sizes.batch * sizeof(int32_t), NULL);
}

static void load_layers(Sizes sizes) {
  const size_t gain_bytes = model.hidden * sizeof(float);
  for (int i = 0; i < sizes.layers; ++i) {
    const Layer* layer = &model.layers[i];
    layers[i] =
        (DeviceLayer){pack(&layer->qkv, WW_GATE_NONE),
                      pack(&layer->out, WW_GATE_NONE),
                      pack(&layer->gate_up, WW_GATE_CONCATENATED),
                      pack(&layer->down, WW_GATE_NONE),
                      device_memory(gain_bytes, layer->attention_gain),
                      device_memory(gain_bytes, layer->feed_gain),
                      activations(sizes.batch * sequence_pages * sizes.page_size, model.kv_width)};
  }
  state = activations(sizes.batch, model.hidden);
  normal = activations(sizes.batch, model.hidden);
  qkv = activations(sizes.batch, model.qkv_width);
  attended = activations(sizes.batch, model.hidden);
  inner = activations(sizes.batch, sizes.inner);
}

/* Gated weights give SwiGLU. `residual` may be null, or y. */
static void multiply(const Weights* weights, const Bf16* x, Bf16* y, const Bf16* residual) {
  const ww_packing* packing = &weights->packing;
  const int has_gate = packing->gate != WW_GATE_NONE;
  const int64_t n = has_gate ? packing->weight_rows / 2 : packing->weight_rows;
  ww_linear_args args = ww_linear_args_of(WW_TYPE_BF16, model.sizes.batch, n, packing->k);
  args.x = x, args.w = weights->packed, args.packing = packing, args.y = y;
  args.gate = packing->gate;
  args.activation = has_gate ? WW_ACTIVATION_SILU : WW_ACTIVATION_NONE;
  args.residual = residual;
  check(ww_linear(handle, &args, NULL));
}

static void normalize(const float* gain) {
  const int64_t shape[] = {model.sizes.batch, model.hidden};
  const ww_operand operands[] = {
      ww_tensor_operand("x", ww_tensor_of(state, WW_TYPE_BF16, 2, shape)),
      ww_tensor_operand("y", ww_tensor_of(normal, WW_TYPE_BF16, 2, shape)),
      ww_tensor_operand("gain", ww_tensor_of(gain, WW_TYPE_F32, 1, shape + 1)),
      ww_real_operand("epsilon", NORM_EPSILON)};
  check(ww_evaluate(handle, "y = gain * x * rsqrt(mean(square(x), axis=1) + epsilon)", operands, 4,
                    NULL, NULL));
}

/* Turns the two halves of each query and key, in place. */
static void rotate(Sizes sizes, int position) {
  const int half = sizes.head_dim / 2;
  const int64_t shape[] = {sizes.batch, sizes.heads + sizes.kv_heads, half};
  const int64_t strides[] = {model.qkv_width, sizes.head_dim, 1};
  const ww_operand operands[] = {
      ww_tensor_operand("a", (ww_tensor){qkv, WW_TYPE_BF16, 3, shape, strides}),
      ww_tensor_operand("b", (ww_tensor){qkv + half, WW_TYPE_BF16, 3, shape, strides}),
      ww_real_operand("position", position), ww_real_operand("rate", -log(ROTARY_BASE) / half)};
  check(ww_evaluate(handle,
                    "angle = position * exp(rate * f32(index(axis=2)))\n"
                    "turned = a * cos(angle) - b * sin(angle)\n"
                    "b = b * cos(angle) + a * sin(angle)\n"
                    "a = turned",
                    operands, 4, NULL, NULL));
}

static void append_to_cache(Sizes sizes, Bf16* cache, int position) {
  const int64_t shape[] = {sizes.batch, model.kv_width}, strides[] = {model.qkv_width, 1};
  const int64_t cache_shape[] = {sizes.batch * sequence_pages * sizes.page_size, model.kv_width};
  const ww_tensor from = {qkv + model.hidden, WW_TYPE_BF16, 2, shape, strides};
  const ww_tensor rows = ww_tensor_of(slots + position * sizes.batch, WW_TYPE_I32, 1, shape);
  const ww_tensor to = ww_tensor_of(cache, WW_TYPE_BF16, 2, cache_shape);
  check(ww_scatter(handle, &from, &rows, 0, &to, NULL));
}

static void attend(Sizes sizes, const Bf16* cache) {
  const ww_attention_strides in_qkv = {model.qkv_width, sizes.head_dim, model.qkv_width};
  const ww_attention_strides in_cache = {sizes.page_size * model.kv_width, sizes.head_dim,
                                         model.kv_width};
  ww_attention_args args =
      ww_attention_args_of(WW_TYPE_BF16, sizes.batch, sizes.heads, 1, sizes.steps, sizes.head_dim);
  args.kv_heads = sizes.kv_heads;
  args.q = qkv, args.q_strides = &in_qkv;
  args.k = cache, args.k_strides = &in_cache;
  args.v = cache + model.kv_width / 2, args.v_strides = &in_cache;
  args.o = attended;
  args.kv_lengths = lengths;
  args.page_table = page_table;
  args.pages = sizes.batch * sequence_pages, args.page_size = sizes.page_size;
  check(ww_attention(handle, &args, NULL));
}

/* `tokens` is [steps + 1, batch], and only its first row is given. Nothing here waits for the GPU.
 */
static void decode(Sizes sizes, int32_t* tokens, Bf16* logits) {
  const int64_t table_shape[] = {sizes.vocabulary, model.hidden};
  const int64_t state_shape[] = {sizes.batch, model.hidden},
                logits_shape[] = {sizes.batch, sizes.vocabulary};
  const void* table =
      device_memory(table_shape[0] * table_shape[1] * sizeof(float), model.embedding);
  const float* final_gain = device_memory(model.hidden * sizeof(float), model.final_gain);
  const Weights head = pack(&model.head, WW_GATE_NONE);
  const ww_tensor all_lengths = ww_tensor_of(lengths, WW_TYPE_I32, 1, state_shape);

  for (int32_t position = 0; position < sizes.steps; ++position) {
    const ww_operand lookup[] = {
        ww_tensor_operand("table", ww_tensor_of(table, WW_TYPE_F32, 2, table_shape)),
        ww_tensor_operand("tokens", ww_tensor_of(tokens, WW_TYPE_I32, 1, state_shape)),
        ww_tensor_operand("state", ww_tensor_of(state, WW_TYPE_BF16, 2, state_shape))};
    check(ww_evaluate(handle, "state = take(table, tokens, axis=0)", lookup, 3, NULL, NULL));
    check(ww_fill(handle, &all_lengths, &(int32_t){position + 1}, NULL));

    for (const DeviceLayer* layer = layers; layer < layers + sizes.layers; ++layer) {
      normalize(layer->attention_gain);
      multiply(&layer->qkv, normal, qkv, NULL);
      rotate(sizes, position);
      append_to_cache(sizes, layer->cache, position);
      attend(sizes, layer->cache);
      multiply(&layer->out, attended, state, state);
      normalize(layer->feed_gain);
      multiply(&layer->gate_up, normal, inner, NULL);
      multiply(&layer->down, inner, state, state);
    }
    normalize(final_gain);
    multiply(&head, normal, logits, NULL);

    tokens += sizes.batch;
    const ww_operand choice[] = {
        ww_tensor_operand("logits", ww_tensor_of(logits, WW_TYPE_BF16, 2, logits_shape)),
        ww_tensor_operand("next", ww_tensor_of(tokens, WW_TYPE_I32, 1, logits_shape))};
    check(ww_evaluate(handle, "next = argmax(logits, axis=1)", choice, 2, NULL, NULL));
    logits += sizes.batch * sizes.vocabulary;
  }
}

static float widen(Bf16 value) {
  const union {
    uint32_t bits;
    float real;
  } both = {(uint32_t)value << 16};
  return both.real;
}

/* The CPU follows the GPU's tokens, since rounding may tip a close choice. A step is right if its
 * logits are within 3% of the CPU's, in norm, and its token has the largest. */
static int right_steps(Sizes sizes, int sequence, const int32_t* tokens, const Bf16* all_logits) {
  float* cache = host_memory((size_t)sizes.layers * sizes.steps * model.kv_width * sizeof(float));
  float expected[sizes.vocabulary];
  int right = 0;
  printf("sequence %d: %d ->", sequence, tokens[sequence]);
  for (int position = 0; position < sizes.steps; ++position) {
    const int at = position * sizes.batch + sequence, next = tokens[at + sizes.batch];
    const Bf16* logits = all_logits + at * sizes.vocabulary;
    reference_step(&model, cache, position, tokens[at], expected);
    float error = 0, size = 0, largest = -INFINITY;
    for (int i = 0; i < sizes.vocabulary; ++i) {
      error = hypotf(error, widen(logits[i]) - expected[i]);
      size = hypotf(size, expected[i]);
      largest = fmaxf(largest, widen(logits[i]));
    }
    right += error <= 0.03F * size && widen(logits[next]) == largest;
    printf(" %d", next);
  }
  printf("\n");
  free(cache);
  return right;
}

int main(int count, char** words) {
  const Sizes usual = {.layers = 4,
                       .heads = 8,
                       .kv_heads = 2,
                       .head_dim = 64,
                       .inner = 1536,
                       .vocabulary = 2000,
                       .batch = 4,
                       .steps = 20,
                       .page_size = 8};
  const Sizes small = {.layers = 2,
                       .heads = 2,
                       .kv_heads = 1,
                       .head_dim = 64,
                       .inner = 128,
                       .vocabulary = 50,
                       .batch = 2,
                       .steps = 5,
                       .page_size = 2};
  if (count > 2 || (count == 2 && strcmp(words[1], "--small") != 0)) {
    fprintf(stderr, "usage: decode [--small]\n");
    return 2;
  }
  const Sizes sizes = count == 2 ? small : usual;
  model = random_model(sizes);
  check(ww_create(&handle));
  make_page_table(sizes);
  load_layers(sizes);

  const int all_steps = sizes.steps * sizes.batch;
  const size_t token_bytes = (all_steps + sizes.batch) * sizeof(int32_t);
  const size_t logit_bytes = (size_t)all_steps * sizes.vocabulary * sizeof(Bf16);
  int32_t* tokens = host_memory(token_bytes);
  Bf16* logits = host_memory(logit_bytes);
  for (int sequence = 0; sequence < sizes.batch; ++sequence) tokens[sequence] = sequence;
  int32_t* device_tokens = device_memory(token_bytes, tokens);
  Bf16* device_logits = device_memory(logit_bytes, NULL);
  decode(sizes, device_tokens, device_logits);
  check(ww_copy_to_host(handle, tokens, device_tokens, token_bytes));
  check(ww_copy_to_host(handle, logits, device_logits, logit_bytes));
  ww_destroy(handle);

  int right = 0;
  for (int sequence = 0; sequence < sizes.batch; ++sequence)
    right += right_steps(sizes, sequence, tokens, logits);
  printf("%d of %d steps agree with the CPU\n", right, all_steps);
  free(tokens);
  free(logits);
  return right == all_steps ? EXIT_SUCCESS : EXIT_FAILURE;
}
