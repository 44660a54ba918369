/* Packs weights in 4 or 8 bits. Valid C99. docs/quantized.md defines the options.
 *
 *   const ww_packing packing = ww_packing_of(WW_WEIGHTS_INT4, WW_TYPE_BF16, n, k, 128);
 *   const ww_weight_source source = {sizeof source, WW_SOURCE_PLAIN, WW_TYPE_BF16, w};
 *   ww_packed_bytes(handle, &packing, &bytes);
 *   ww_allocate(handle, bytes, &packed);
 *   ww_pack_weights(handle, &packing, &source, packed, stream);
 *
 * linear.h multiplies by them. For plans and candidates, operation.h knows this as "pack_weights".
 */
#ifndef WARPWRIGHT_QUANTIZED_H
#define WARPWRIGHT_QUANTIZED_H

#include <warpwright/warpwright.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum ww_weight_format {
  WW_WEIGHTS_INT4 = 0,
  WW_WEIGHTS_INT8 = 1,
  WW_WEIGHTS_MXFP4 = 2
} ww_weight_format;

/* Where the rows of a gate lie among the weights. */
typedef enum ww_gate {
  WW_GATE_NONE = 0,
  WW_GATE_CONCATENATED = 1, /* The first half. */
  WW_GATE_INTERLEAVED = 2   /* The even rows. */
} ww_gate;

/* All that a packed buffer is made for. Its header repeats this. */
typedef struct ww_packing {
  size_t size;
  int32_t format;    /* A ww_weight_format. */
  int32_t type;      /* Of x, y, the bias and the residual: f16 or bf16. */
  int32_t gate;      /* A ww_gate. With one, y has weight_rows / 2 columns. */
  int32_t reordered; /* 1 if the source has a g_idx. */
  int64_t experts;   /* 1 for a dense layer. */
  int64_t weight_rows, k;
  int64_t group; /* The weights that share a scale: a multiple of 32, or k. For MXFP4, 32. */
} ww_packing;

static inline ww_packing ww_packing_of(ww_weight_format format, ww_type type, int64_t weight_rows,
                                       int64_t k, int64_t group) {
  const ww_packing packing = {sizeof packing, format, type, WW_GATE_NONE, 0, 1,
                              weight_rows,    k,      group};
  return packing;
}

typedef enum ww_source_kind {
  WW_SOURCE_PLAIN = 0,
  WW_SOURCE_GPTQ = 1,
  WW_SOURCE_GPTQ_V2 = 2,
  WW_SOURCE_AWQ = 3,
  WW_SOURCE_COMPRESSED_TENSORS = 4,
  WW_SOURCE_MX_BLOCKS = 5
} ww_source_kind;

/* Dense tensors on the device, as the checkpoint holds them, one expert after another. */
typedef struct ww_weight_source {
  size_t size;
  int32_t kind;         /* A ww_source_kind. */
  int32_t type;         /* Of plain weights, or of an integer format's scales: f16, bf16 or f32. */
  const void* weights;  /* Plain weights, qweight, weight_packed or blocks. */
  const void* scales;   /* Null for plain weights. */
  const int32_t* zeros; /* Null if every zero point is 8, or 128 for int8. */
  const int32_t* g_idx; /* Null unless the packing is reordered. */
  int32_t asymmetric;   /* 1 gives plain weights zero points. */
} ww_weight_source;

/* Checks the packing, and gives the size of its buffer. */
WW_API ww_status ww_packed_bytes(const ww_handle* handle, const ww_packing* packing, size_t* bytes);

/* Fills `packed`, which is aligned to 16 bytes. It holds no pointers, so it may be copied or saved.
 */
WW_API ww_status ww_pack_weights(ww_handle* handle, const ww_packing* packing,
                                 const ww_weight_source* source, void* packed, ww_stream stream);

/* Waits for the stream, reads the buffer's header, and fails with the numbers unless the buffer was
 * packed as `packing` says, by this version, from a valid source. Call it once, after packing or
 * loading. A product cannot wait, so for such a buffer it can only give NaN. */
WW_API ww_status ww_check_packed(ww_handle* handle, const ww_packing* packing, const void* packed,
                                 ww_stream stream);

#ifdef __cplusplus
}
#endif

#endif /* WARPWRIGHT_QUANTIZED_H */
