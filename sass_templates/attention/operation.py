"""Scaled dot-product attention and its gradients. docs/attention.md defines every option."""

from generator.expand import (
    Expr,
    Operation,
    Value,
    ceil_div,
    derived,
    element_type,
    extent,
    extents,
    flag,
    indices,
    maximum,
    minimum,
    mode,
    offsets,
    one_of,
    reads,
    scalar,
    select,
    writes,
)

# So that the sum of any two positions fits a kernel's 32-bit integers.
LONGEST = 2**30 - 1
# The scale that stands for 1 / sqrt(head_dim). Zero is a scale like any other.
USUAL_SCALE = 2.0**127
ALIGNMENTS = ("none", "equal_lengths", "top_left", "bottom_right")
NAME_IT = "name the alignment, top_left or bottom_right"


def pairs_below(limit: Expr, rows: Expr, columns: Expr) -> Expr:
    """The number of (row, column) with column - row < limit."""

    def triangle(side: Expr) -> Expr:
        return maximum(side, 0) * (maximum(side, 0) + 1) // 2

    corner = limit + rows - 1
    whole = triangle(corner) + triangle(corner - rows - columns)
    return whole - triangle(corner - rows) - triangle(corner - columns)


def broadcasts(size: Expr, whole: Expr) -> tuple[Value, str]:
    message = f"{size} is {{{size}}}, but it must be 1 or {whole} = {{{whole}}}"
    return one_of(size, 1, whole), message


class Attention(Operation):
    batch = extent(least=0, most=LONGEST, trials=[1, 1, 2, 3])
    heads = extent(trials=[1, 2, 4, 6])
    kv_heads = extent(heads, trials=[1, 1, 2])
    q_len = extent(least=0, most=LONGEST, trials=[1, 2, 7, 16, 33, 70, 130])
    kv_len = extent(q_len, least=0, most=LONGEST, trials=[1, 5, 16, 33, 70, 130, 200])
    head_dim = extent(least=8, most=256, trials=[8, 24, 32, 64, 64, 72, 96, 128, 128, 160, 256])
    # How many keys before and after its own position a query sees.
    window_left, window_right = extents(2, LONGEST, least=0, trials=[LONGEST, LONGEST, 0, 3, 40])

    pass_ = mode("forward", "backward", default="forward", always_shown=True)
    causal = mode(*ALIGNMENTS, default="none")
    diagonal = mode(*ALIGNMENTS, default=causal)  # Of a window that is not causal.
    has_softcap = flag()
    type = element_type("f16", "bf16")
    mask_type = element_type("bool", "f16", "bf16", "f32", default="bool")

    scale = scalar("f32", default=USUAL_SCALE, trials=[USUAL_SCALE, USUAL_SCALE, 0.3, -0.2, 0.0])
    softcap = scalar("f32", default=50.0, trials=[50.0, 1.5])

    is_forward = pass_ == "forward"
    is_backward = pass_ == "backward"

    # A packed tensor has one batch entry, whose q_len or kv_len rows hold all the sequences.
    q_offsets = reads("i32", [batch + 1], optional=True, fill=offsets(q_len))
    kv_offsets = reads("i32", [batch + 1], optional=True, fill=offsets(kv_len))
    kv_lengths = reads("i32", [batch], optional=True, fill=indices(kv_len + 1))
    # A paged k or v has a batch entry for each page.
    pages = extent(1, trials=[1, 3, 20])
    page_size = extent(maximum(kv_len, 1), most=LONGEST, trials=[1, 5, 16, 64])
    table_shape = [batch, ceil_div(kv_len, page_size)]
    page_table = reads("i32", table_shape, optional=True, fill=indices(pages))

    is_packed = q_offsets.is_used | kv_offsets.is_used
    q_batch = derived(select(q_offsets.is_used, 1, batch))
    kv_batch = derived(select(page_table.is_used, pages, select(kv_offsets.is_used, 1, batch)))
    kv_rows = derived(select(page_table.is_used, page_size, kv_len))
    q_shape = [q_batch, heads, q_len, head_dim]
    kv_shape = [kv_batch, kv_heads, kv_rows, head_dim]

    q = reads(type, q_shape)
    k = reads(type, kv_shape)
    v = reads(type, kv_shape)
    # No sink is +Inf or NaN, and `verify` plants those in an input that names no filling.
    sinks = reads("f32", [heads], optional=True, fill="positive")
    mask_batch = extent(batch, least=0, trials=[1])
    mask_heads = extent(heads, trials=[1])
    mask_rows = extent(q_len, least=0, trials=[1])
    mask_columns = extent(kv_len, least=0, trials=[1])
    mask = reads(mask_type, [mask_batch, mask_heads, mask_rows, mask_columns], optional=True)

    o = writes(type, q_shape, when=is_forward)
    lse = writes("f32", q_shape[:3], optional=True, when=is_forward)

    saved_o = reads(type, q_shape, when=is_backward)
    saved_lse = reads("f32", q_shape[:3], when=is_backward)
    o_gradient = reads(type, q_shape, when=is_backward)
    dq = writes(type, q_shape, when=is_backward)
    dk = writes(type, kv_shape, when=is_backward)
    dv = writes(type, kv_shape, when=is_backward)
    dsinks = writes("f32", [heads], when=is_backward & sinks.is_used)

    # A causal mask is a window that ends on the diagonal.
    keys_before = derived(minimum(window_left, LONGEST))
    keys_after = derived(select(causal == "none", minimum(window_right, LONGEST), 0))
    # Unless lengths are on the device, a query sees a key if lowest <= key - query <= highest.
    shift = select(diagonal == "bottom_right", kv_len - q_len, 0)
    lowest = derived(maximum(shift - keys_before, -q_len))
    highest = derived(minimum(shift + keys_after, kv_len))

    has_device_lengths = is_packed | kv_lengths.is_used
    has_band = (keys_before < LONGEST) | (keys_after < LONGEST)
    needs_equal_lengths = has_band & one_of(diagonal, "none", "equal_lengths")

    rules = [
        (
            heads % kv_heads == 0,
            "heads is {heads}, but must be a multiple of kv_heads = {kv_heads}",
        ),
        (head_dim % 8 == 0, "head_dim is {head_dim}, but it must be a multiple of 8"),
        (
            (causal == "none") | (diagonal == causal),
            "diagonal is {diagonal} and causal is {causal}, but a window is aligned as the causal "
            "mask is",
        ),
        (
            ~needs_equal_lengths | (q_len == kv_len),
            "q_len is {q_len} and kv_len is {kv_len}, so a causal mask or a window has two "
            f"meanings: {NAME_IT}",
        ),
        (
            ~(needs_equal_lengths & has_device_lengths),
            f"lengths on the device give a causal mask or a window two meanings: {NAME_IT}",
        ),
        (~(page_table.is_used & kv_offsets.is_used), "keys cannot be both paged and packed"),
        (~page_table.is_used | is_forward, "a paged cache has no backward pass"),
        (~(mask.is_used & is_packed), "packed sequences cannot have a mask"),
        broadcasts(mask_batch, batch),
        broadcasts(mask_heads, heads),
        broadcasts(mask_rows, q_len),
        broadcasts(mask_columns, kv_len),
    ]

    # Two products forward and five backward. Packed sequences count as if equally long.
    pairs = pairs_below(highest + 1, q_len, kv_len) - pairs_below(lowest, q_len, kv_len)
    all_pairs = pairs * q_batch // select(kv_offsets.is_used, maximum(batch, 1), 1)
    work = select(is_forward, 4, 10) * heads * head_dim * all_pairs
