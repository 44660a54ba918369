/* Scaled dot-product attention and its gradients. Valid C99. docs/attention.md defines the options.
 *
 *   ww_attention_args args = ww_attention_args_of(WW_TYPE_BF16, batch, heads, length, length, 128);
 *   args.causal = WW_DIAGONAL_EQUAL_LENGTHS;
 *   args.q = q, args.k = k, args.v = v, args.o = o;
 *   if (ww_attention(handle, &args, stream)) puts(ww_last_error());
 *
 * For plans and candidates, operation.h knows it as "attention".
 */
#ifndef WARPWRIGHT_ATTENTION_H
#define WARPWRIGHT_ATTENTION_H

#include <warpwright/warpwright.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The scale that stands for 1 / sqrt(head_dim). It is 2 to the 127th. */
#define WW_ATTENTION_USUAL_SCALE 1.70141183e38F
/* A window's side that has no bound. */
#define WW_ATTENTION_UNBOUNDED 0x3fffffff

/* Which key is a query's own, for a causal mask or a window. */
typedef enum ww_diagonal {
  WW_DIAGONAL_NONE = 0,
  WW_DIAGONAL_EQUAL_LENGTHS = 1, /* Refused if the lengths differ, or are on the device. */
  WW_DIAGONAL_TOP_LEFT = 2,      /* The first query's key is the first. */
  WW_DIAGONAL_BOTTOM_RIGHT = 3   /* The last query's key is the last. */
} ww_diagonal;

/* In elements. The elements of a row are contiguous. */
typedef struct ww_attention_strides {
  int64_t batch, head, row;
} ww_attention_strides;

typedef struct ww_attention_args {
  size_t size;
  int64_t batch, heads, kv_heads, head_dim;
  int64_t q_len, kv_len;             /* Of packed sequences, the total; with pages, the most. */
  int64_t window_left, window_right; /* The keys seen before and after a query's own. */
  int32_t type;                      /* f16 or bf16. */
  int32_t causal;                    /* A ww_diagonal. */
  int32_t window_diagonal;           /* Likewise, for a window that is not causal. */
  int32_t mask_type;                 /* bool, f16, bf16 or f32. Required with a mask. */
  float scale;                       /* Zero is a scale like any other. */
  float softcap;                     /* 0 for none. */

  /* [batch, heads or kv_heads, q_len or kv_len, head_dim]. The gradient reads o and lse. */
  const void *q, *k, *v;
  void* o;
  float* lse; /* [batch, heads, q_len]. Forward, it may be null. */

  /* Each of these may be null. */
  const float* sinks;                    /* [heads] */
  const void* mask;                      /* [batch, heads, q_len, kv_len] */
  const int32_t *q_offsets, *kv_offsets; /* [batch + 1]. Those tensors then have a batch of 1. */
  const int32_t* kv_lengths;             /* [batch] */
  const int32_t* page_table;             /* [batch, ceil(kv_len / page_size)] */
  int64_t pages, page_size;              /* k and v are [pages, kv_heads, page_size, head_dim]. */

  /* Only for the gradient. dsinks is required with sinks. */
  const void* o_gradient;
  void *dq, *dk, *dv;
  float* dsinks;

  /* On the host; null for a dense tensor. The row stride of lse is 1. */
  const ww_attention_strides *q_strides, *k_strides, *v_strides, *o_strides, *lse_strides;
  const ww_attention_strides *o_gradient_strides, *dq_strides, *dk_strides, *dv_strides;
  const int64_t* mask_strides;      /* All four: 0 broadcasts, and the last is 0 or 1. */
  const int64_t* page_table_stride; /* From one sequence to the next. */

  void* workspace; /* As in ww_gemm_args. */
  size_t workspace_bytes;
} ww_attention_args;

/* With a key head for each head, the usual scale, and no mask of any kind. */
static inline ww_attention_args ww_attention_args_of(ww_type type, int64_t batch, int64_t heads,
                                                     int64_t q_len, int64_t kv_len,
                                                     int64_t head_dim) {
  ww_attention_args args;
  memset(&args, 0, sizeof args);
  args.size = sizeof args;
  args.type = type;
  args.batch = batch;
  args.heads = args.kv_heads = heads;
  args.q_len = q_len;
  args.kv_len = kv_len;
  args.head_dim = head_dim;
  args.window_left = args.window_right = WW_ATTENTION_UNBOUNDED;
  args.scale = WW_ATTENTION_USUAL_SCALE;
  return args;
}

/* Writes o, and lse if it is given. */
WW_API ww_status ww_attention(ww_handle* handle, const ww_attention_args* args, ww_stream stream);
/* Takes the arguments of a ww_attention() that wrote lse, and o_gradient. Writes dq, dk and dv, and
 * dsinks if there are sinks. */
WW_API ww_status ww_attention_gradient(ww_handle* handle, const ww_attention_args* args,
                                       ww_stream stream);

#ifdef __cplusplus
}
#endif

#endif /* WARPWRIGHT_ATTENTION_H */
