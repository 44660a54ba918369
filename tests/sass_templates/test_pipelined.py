"""gemm_wgmma_lean, gemm_wgmma_pingpong and clusters of four, where one small case is not enough."""

import json

import pytest

LAYOUTS = ["nn", "nt", "tn", "tt"]
RESIDUAL = "beta=2,bias_axis=per_column,activation=gelu,c_after_activation=1"


@pytest.fixture
def verify(run_command):
    """Runs the variant with every legal setting of the knobs that are not given."""

    def run(variant, problem, knobs="", sms=132, catalog=None):
        dtype = next(name for name in ("bf16", "f16", "e4m3") if name in variant)
        arguments = ["--device", "emulator", "--json", "--all", "--set", f"dtype={dtype},{problem}"]
        arguments += ["--variant", f"gemm_wgmma_{variant}", *(["--knobs", knobs] if knobs else [])]
        arguments += ["--catalog", catalog] if catalog else []
        result = run_command("verify", "gemm", *arguments, WARPWRIGHT_EMULATOR_SMS=sms)
        (score,) = json.loads(result.stdout)["variants"]
        assert score["runs"] > 0
        assert score["failures"] == 0

    return run


# The three widths have the three swizzles of an mn-major factor.
@pytest.mark.parametrize("op", LAYOUTS)
@pytest.mark.parametrize("tile", ["64x16", "64x32", "128x64"])
@pytest.mark.parametrize(("m", "n"), [(24, 136), (136, 24)])
def test_lean_takes_either_operand_first_in_every_layout(verify, op, tile, m, n):
    problem = f"op={op},m={m},n={n},k=72,bias_axis=per_column,activation=relu,alpha=0.5"
    verify(f"lean_f16_{tile}x64", problem, "parts=1")


@pytest.mark.parametrize(
    ("variant", "problem"),
    [
        ("f16_64x16x64", "op=nn,m=3,n=72,k=1224,bias_axis=per_column"),
        ("bf16_128x16x64", f"op=nt,m=3,n=120,k=520,batch=2,{RESIDUAL}"),
        ("bf16_128x128x64", "op=nt,m=120,n=24,k=264"),
        (
            "e4m3_128x16x128",
            "op=nt,m=5,n=72,k=1040,scale_mode_a=per_tensor,scale_mode_b=per_tensor",
        ),
        ("e4m3_64x64x128", "op=nt,m=40,n=24,k=528,scale_mode_a=per_row,scale_mode_b=per_row"),
    ],
)
def test_lean_adds_uneven_parts_and_finishes_them_once(verify, variant, problem):
    verify(f"lean_{variant}", problem)


# Each part outlasts the ring, and the last cluster hangs over the matrix's edge.
@pytest.mark.parametrize(
    ("tile", "problem", "knobs"),
    [
        ("64x64", "op=tn,m=136,n=8,k=1864", "pairing=1,parts=2"),
        ("128x64", "op=nn,m=8,n=264,k=648", "pairing=4,parts=1"),
        ("64x128", "op=nn,m=200,n=72,k=1160", "pairing=3,parts=2"),
        ("128x256", "op=tn,m=72,n=264,k=328", "pairing=2"),
    ],
)
def test_lean_blocks_take_turns_to_multicast(verify, tile, problem, knobs):
    verify(f"lean_f16_{tile}x64", problem, knobs)


@pytest.mark.parametrize("variant", ["lean_f16_64x16x64", "pingpong_f16_128x128x64"])
@pytest.mark.parametrize("beta", [0, 2])
def test_an_alpha_of_zero_keeps_nan_out(verify, variant, beta):
    for seed in range(3):
        problem = f"m=8,n=16,k=16,alpha=0,beta={beta},device_scalars=1,planted=nan,seed={seed}"
        verify(variant, problem)


# One SM takes all tiles. A warpgroup skips the other's steps: under, just and over a whole ring.
@pytest.mark.parametrize(("tiles", "steps"), [(1, 2), (2, 1), (3, 6), (4, 7), (5, 13), (8, 1)])
def test_pingpong_warpgroups_take_alternate_tiles(verify, tiles, steps):
    problem = f"op=nt,m=75,n=72,k={64 * steps},batch={tiles},c=in_place,{RESIDUAL}"
    verify("pingpong_f16_128x128x64", problem, sms=1)


# These tiles have more pieces than a warp has slots, so the slots' order shifts from tile to tile.
@pytest.mark.parametrize(
    ("tile", "options"),
    [("128x192x64", RESIDUAL), ("128x256x64_stochastic", "beta=2,rounding=stochastic")],
)
def test_pingpong_brings_c_into_the_slots_that_d_has_left(verify, tile, options):
    problem = f"op=nt,m=75,n=248,k=8,batch=5,c=in_place,{options}"
    verify(f"pingpong_f16_{tile}", problem, "pairing=0", sms=1)


@pytest.mark.parametrize("op", LAYOUTS)
def test_pingpong_pairs_share_either_operand(verify, op):
    verify("pingpong_bf16_128x192x64", f"op={op},m=264,n=200,k=72,beta=2", "band_rows=2048", sms=2)


# Each matrix of the batch is one tile.
@pytest.mark.parametrize("tile", [(128, 128), (128, 256)])
@pytest.mark.parametrize(
    ("tiles", "sms", "steps"),
    [
        (5, 2, 3),  # Two parts.
        (1, 5, 33),  # Three parts, and idle SMs.
        (5, 3, 14),  # One helper takes two tails.
        (5, 7, 20),  # Two rounds of tails, and one that is cut.
        (2, 5, 25),  # Two parts and a tail.
    ],
)
def test_pingpong_shares_the_last_waves_steps(verify, tile, tiles, sms, steps):
    m, n = tile
    problem = f"op=nt,m={m},n={n},k={64 * steps - 8},batch={tiles},c=in_place,{RESIDUAL}"
    verify(f"pingpong_bf16_{m}x{n}x64_stream_k", problem, "pairing=0", sms=sms)


@pytest.mark.parametrize("op", ["nn", "tn"])
@pytest.mark.parametrize("width", [128, 256])
def test_pingpong_pairs_share_the_last_waves_steps(verify, op, width):
    problem = f"op={op},m=136,n={width + 8},k=904,beta=2"
    verify(f"pingpong_f16_128x{width}x64_stream_k", problem, "band_rows=2048", sms=6)


@pytest.mark.parametrize("op", ["nt", "tn"])
def test_four_tiles_share_their_loads(verify, op):
    verify("f16_128x192x64_fours", f"op={op},m=520,n=200,k=72", "band_rows=2048", sms=4)


# Each part outlasts the ring, and one row of tiles lies outside the matrix.
@pytest.mark.parametrize("op", LAYOUTS)
@pytest.mark.parametrize("parts", [1, 2])
def test_a_square_of_tiles_shares_both_operands(verify, op, parts):
    problem = f"op={op},m=136,n=168,k={328 * parts}"
    verify("split_f16_64x160x64_squares", problem, f"pairing=5,parts={parts},occupancy=2")


@pytest.mark.parametrize(
    ("kernel", "store"), [("lean_f16_16", "STG.E.128"), ("pingpong_f16_128x128x64", "UTMASTG")]
)
def test_no_loop_over_lanes_delays_the_start_and_stores_are_whole(
    run_command, build_folder, kernel, store
):
    cubin = build_folder / f"default_library/cubins/gemm_wgmma_{kernel}.sm_90a.cubin"
    code = run_command("disasm", cubin).stdout
    assert "BRA.U.ANY" not in code
    assert store in code
