/* Causal attention over three tokens, and its gradients, through the C API. */
#include <stdio.h>
#include <stdlib.h>
#include <warpwright/attention.h>

enum { length = 3, head_dim = 8, elements = length * head_dim };

static ww_handle* handle;

static void check(ww_status status) {
  if (status == WW_SUCCESS) return;
  fprintf(stderr, "%s\n", ww_last_error());
  exit(1);
}

/* A tensor of bf16, which is the upper half of a float. Each row repeats one number. */
static void* rows_of(float first, float second, float third) {
  const float values[length] = {first, second, third};
  uint16_t halves[elements];
  void* tensor = NULL;
  for (int i = 0; i < elements; ++i) {
    uint32_t bits = 0;
    memcpy(&bits, &values[i / head_dim], sizeof bits);
    halves[i] = (uint16_t)(bits >> 16);
  }
  check(ww_allocate(handle, sizeof halves, &tensor));
  check(ww_copy_to_device(handle, tensor, halves, sizeof halves));
  return tensor;
}

static void print(const char* name, const void* tensor) {
  uint16_t halves[elements];
  check(ww_copy_to_host(handle, halves, tensor, sizeof halves));
  printf("%s =", name);
  for (int row = 0; row < length; ++row) {
    const uint32_t bits = (uint32_t)halves[row * head_dim] << 16;
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    printf(" %.1f", value);
  }
  printf("\n");
}

int main(void) {
  ww_attention_args args = ww_attention_args_of(WW_TYPE_BF16, 1, 1, length, length, head_dim);
  void* lse = NULL;
  check(ww_create(&handle));
  check(ww_allocate(handle, length * sizeof(float), &lse));

  /* All the scores are equal, so each output is the mean of the values so far. */
  args.causal = WW_DIAGONAL_EQUAL_LENGTHS;
  args.q = args.k = rows_of(1, 1, 1);
  args.v = rows_of(2, 4, 12);
  args.o = rows_of(0, 0, 0);
  args.lse = lse;
  check(ww_attention(handle, &args, NULL));
  print("o", args.o);

  args.o_gradient = rows_of(1, 2, 3);
  args.dq = rows_of(0, 0, 0);
  args.dk = rows_of(0, 0, 0);
  args.dv = rows_of(0, 0, 0);
  check(ww_attention_gradient(handle, &args, NULL));
  print("dv", args.dv);

  args.kv_len = 2;
  if (ww_attention(handle, &args, NULL) == WW_ERROR_INVALID_ARGUMENT) puts(ww_last_error());
  ww_destroy(handle);
  return 0;
}
