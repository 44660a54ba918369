/* A random transformer in the style of Llama, as a checkpoint would hold it, and its decoding on
 * the CPU. Nothing here uses Warpwright. */
#ifndef MODEL_H
#define MODEL_H

#include <stddef.h>
#include <stdint.h>

enum { group = 128, most_layers = 4 };
#define NORM_EPSILON 1e-5F
#define ROTARY_BASE 10000.0F

typedef struct Sizes {
  int layers, heads, kv_heads, head_dim, inner, vocabulary;
  int batch, steps, page_size;
} Sizes;

/* As compressed-tensors stores it: a weight is (code - 8) * scale. */
typedef struct Matrix {
  int rows, columns;
  uint32_t* codes; /* [rows, columns / 8], from the lowest bits up. */
  float* scales;   /* [rows, columns / group] */
} Matrix;

typedef struct Layer {
  Matrix qkv, out, gate_up, down;
  float *attention_gain, *feed_gain;
} Layer;

typedef struct Model {
  Sizes sizes;
  int hidden, qkv_width, kv_width; /* The last counts both keys and values. */
  float *embedding, *final_gain;
  Layer layers[most_layers];
  Matrix head;
} Model;

/* Zeroed, and kept until the program ends. */
void* host_memory(size_t bytes);

Model random_model(Sizes sizes);

/* The logits after `token`. `cache` is one sequence's, [layers, steps, kv_width]. */
void reference_step(const Model* model, float* cache, int position, int token, float* logits);

#endif
