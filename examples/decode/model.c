#include "model.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void* host_memory(size_t bytes) {
  void* memory = calloc(bytes, 1);
  if (memory != NULL) return memory;
  perror("decode");
  exit(EXIT_FAILURE);
}

static uint32_t random_bits(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (uint32_t)(state >> 32);
}

static float* random_floats(int count, float low, float high) {
  float* values = host_memory(count * sizeof(float));
  for (int i = 0; i < count; ++i) values[i] = low + (high - low) * (float)random_bits() * 0x1p-32F;
  return values;
}

/* Its products are about as large as its inputs. Scales of both signs cancel the codes' mean. */
static Matrix random_matrix(int rows, int columns) {
  const float scale = 0.35F / sqrtf((float)columns);
  Matrix matrix = {rows, columns, host_memory((size_t)rows * columns / 2),
                   random_floats(rows * columns / group, -scale, scale)};
  for (int i = 0; i < rows * columns / 8; ++i) matrix.codes[i] = random_bits();
  return matrix;
}

Model random_model(Sizes sizes) {
  const int hidden = sizes.heads * sizes.head_dim, kv_width = 2 * sizes.kv_heads * sizes.head_dim;
  Model model = {
      .sizes = sizes, .hidden = hidden, .qkv_width = hidden + kv_width, .kv_width = kv_width};
  model.embedding = random_floats(sizes.vocabulary * hidden, -2, 2);
  for (Layer* layer = model.layers; layer < model.layers + sizes.layers; ++layer) {
    layer->attention_gain = random_floats(hidden, 0.5F, 1.5F);
    layer->qkv = random_matrix(model.qkv_width, hidden);
    layer->out = random_matrix(hidden, hidden);
    layer->feed_gain = random_floats(hidden, 0.5F, 1.5F);
    layer->gate_up = random_matrix(2 * sizes.inner, hidden);
    layer->down = random_matrix(hidden, sizes.inner);
  }
  model.final_gain = random_floats(hidden, 0.5F, 1.5F);
  model.head = random_matrix(sizes.vocabulary, hidden);
  return model;
}

/* y += matrix x */
static void add_product(const Matrix* matrix, const float* x, float* y) {
  for (int i = 0; i < matrix->rows * matrix->columns; ++i) {
    const int code = (int)(matrix->codes[i / 8] >> i % 8 * 4 & 15);
    y[i / matrix->columns] +=
        (float)(code - 8) * matrix->scales[i / group] * x[i % matrix->columns];
  }
}

static float dot(const float* a, const float* b, int count) {
  float sum = 0;
  for (int i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

/* y = matrix (gain x / rms(x)) */
static void normalized_product(const Matrix* matrix, const float* gain, const float* x, float* y) {
  const int count = matrix->columns;
  const float factor = 1 / sqrtf(dot(x, x, count) / (float)count + NORM_EPSILON);
  float normal[count];
  for (int i = 0; i < count; ++i) normal[i] = gain[i] * x[i] * factor;
  memset(y, 0, matrix->rows * sizeof(float));
  add_product(matrix, normal, y);
}

static void rotate(float* head, int half, int position) {
  for (int i = 0; i < half; ++i) {
    const float angle = (float)position * powf(ROTARY_BASE, (float)-i / (float)half);
    const float first = head[i], second = head[half + i];
    head[i] = first * cosf(angle) - second * sinf(angle);
    head[half + i] = second * cosf(angle) + first * sinf(angle);
  }
}

/* Replaces a query with its mean of the values, which lie half a row after their keys. */
static void attend(const Model* model, float* query, const float* keys, int length) {
  const int head_dim = model->sizes.head_dim, row = model->kv_width;
  float shares[length], total = 0;
  for (int j = 0; j < length; ++j) {
    total += shares[j] = expf(dot(query, keys + j * row, head_dim) / sqrtf((float)head_dim));
  }
  for (int i = 0; i < head_dim; ++i) {
    query[i] = 0;
    for (int j = 0; j < length; ++j) query[i] += shares[j] / total * keys[j * row + row / 2 + i];
  }
}

void reference_step(const Model* model, float* cache, int position, int token, float* logits) {
  const Sizes sizes = model->sizes;
  float state[model->hidden], qkv[model->qkv_width], inner[2 * sizes.inner];
  memcpy(state, model->embedding + token * model->hidden, sizeof state);
  for (const Layer* layer = model->layers; layer < model->layers + sizes.layers; ++layer) {
    normalized_product(&layer->qkv, layer->attention_gain, state, qkv);
    for (int head = 0; head < sizes.heads + sizes.kv_heads; ++head) {
      rotate(qkv + head * sizes.head_dim, sizes.head_dim / 2, position);
    }
    memcpy(cache + position * model->kv_width, qkv + model->hidden,
           model->kv_width * sizeof(float));
    for (int head = 0; head < sizes.heads; ++head) {
      const int kv_head = head / (sizes.heads / sizes.kv_heads);
      attend(model, qkv + head * sizes.head_dim, cache + kv_head * sizes.head_dim, position + 1);
    }
    add_product(&layer->out, qkv, state);

    normalized_product(&layer->gate_up, layer->feed_gain, state, inner);
    for (int i = 0; i < sizes.inner; ++i)
      inner[i] *= inner[sizes.inner + i] / (1 + expf(-inner[i]));
    add_product(&layer->down, inner, state);
    cache += sizes.steps * model->kv_width;
  }
  normalized_product(&model->head, model->final_gain, state, logits);
}
