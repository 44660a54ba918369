/* Language models' layers: dense ones and experts, with gates and quantized weights. Valid C99.
 * docs/linear.md defines the options.
 *
 *   ww_linear_args args = ww_linear_args_of(WW_TYPE_BF16, rows, n, k);
 *   args.x = x, args.w = gate_and_up, args.y = y;
 *   args.gate = WW_GATE_CONCATENATED, args.activation = WW_ACTIVATION_SILU;
 *   if (ww_linear(handle, &args, stream)) puts(ww_last_error());
 *
 * For plans and candidates, operation.h knows these as "linear", "experts" and "quantize".
 */
#ifndef WARPWRIGHT_LINEAR_H
#define WARPWRIGHT_LINEAR_H

#include <warpwright/quantized.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ww_linear_args {
  size_t size;
  int64_t rows, n, k; /* y is [rows, n]. With a gate, w and the bias have 2 n rows. */
  int32_t type;       /* f16 or bf16: of every tensor that is not quantized. */
  int32_t activation; /* A ww_activation. With a gate, it is applied to the gate. */
  int32_t gate;       /* A ww_gate. */
  int32_t scale_rows; /* With w_scales, how many rows of w share one: 128, or 1. */

  const void* x; /* [rows, k] */
  const void* w; /* [n, k], or [experts, n, k]; or a packed buffer. */
  void* y;

  /* Each of these may be null. */
  const void* bias;          /* [n], or [experts, n] */
  const void* residual;      /* [rows, n], added last. It may be y. Experts take none. */
  const ww_packing* packing; /* On the host: w is what ww_pack_weights() made with this. */
  /* With these, x and w are e4m3. For blocks = ceil(k / 128), they are [blocks, rows of x], and
   * [ceil(rows of w / scale_rows), blocks] for each expert. */
  const float *x_scales, *w_scales;

  /* Only for experts. */
  int64_t experts;
  const int32_t* ends;   /* [experts]: where each one's rows end. */
  const int32_t* gather; /* Null, or [rows]: the row of x that each row takes. */
  int64_t tokens;        /* With gather, the rows of x. */
  const void* dy;        /* [rows, n]: what both gradients read. */
  void* dx;              /* [rows, k] */
  void* dw;              /* [experts, n, k] */

  /* From one row to the next, in elements, or 0 if the tensor is dense. A gradient has the strides
   * of its tensor. */
  int64_t x_stride, w_stride, y_stride, residual_stride, x_scales_stride;

  void* workspace; /* As in ww_gemm_args. */
  size_t workspace_bytes;
} ww_linear_args;

static inline ww_linear_args ww_linear_args_of(ww_type type, int64_t rows, int64_t n, int64_t k) {
  ww_linear_args args;
  memset(&args, 0, sizeof args);
  args.size = sizeof args;
  args.type = type;
  args.rows = rows;
  args.n = n;
  args.k = k;
  args.scale_rows = 128;
  return args;
}

WW_API ww_status ww_linear(ww_handle* handle, const ww_linear_args* args, ww_stream stream);

/* Rows past the last end are not read, and those of y and dx become zeros. */
WW_API ww_status ww_experts(ww_handle* handle, const ww_linear_args* args, ww_stream stream);
/* These take the arguments of a ww_experts() with plain weights, no activation and no gate, and dy.
 * The first writes dx for each of the rows, also if they were gathered. The second writes dw. */
WW_API ww_status ww_experts_input_gradient(ww_handle* handle, const ww_linear_args* args,
                                           ww_stream stream);
WW_API ww_status ww_experts_weight_gradient(ww_handle* handle, const ww_linear_args* args,
                                            ww_stream stream);

/* Each rounds a dense f16, bf16 or f32 tensor to e4m3, and writes the scales that go with it. */
WW_API ww_status ww_quantize(ww_handle* handle, ww_type type, int64_t rows, int64_t k,
                             const void* x, void* values, float* x_scales, ww_stream stream);
WW_API ww_status ww_quantize_weights(ww_handle* handle, ww_type type, int64_t experts, int64_t rows,
                                     int64_t k, int32_t scale_rows, const void* w, void* values,
                                     float* w_scales, ww_stream stream);

#ifdef __cplusplus
}
#endif

#endif /* WARPWRIGHT_LINEAR_H */
