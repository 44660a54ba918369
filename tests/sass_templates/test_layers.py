"""The kernels of `linear`, `experts` and `quantize`, where one small case is not enough."""

import json

import pytest

SCALED = "weights=e4m3_block"


@pytest.fixture
def verify(run_command):
    def run(variant, problem, knobs="", sms=2, options=()):
        arguments = ["--device", "emulator", "--json", "--all", "--set", f"type=bf16,{problem}"]
        arguments += ["--variant", variant, *(["--knobs", knobs] if knobs else [])]
        operation = variant.partition("_")[0]
        result = run_command("verify", operation, *arguments, *options, WARPWRIGHT_EMULATOR_SMS=sms)
        scores = json.loads(result.stdout)["variants"]
        assert scores and all(score["runs"] > 0 and score["failures"] == 0 for score in scores)

    return run


@pytest.mark.parametrize("rows", range(9, 256, 32))
def test_a_tile_takes_the_loop_of_its_width(verify, rows):
    verify("linear_hopper_*plain_bf16_256", f"m={rows},n=8,k=72", "tile_rows=256")


@pytest.mark.parametrize("k", [16, 272])
@pytest.mark.parametrize(("weights", "rows"), [("plain", 256), ("e4m3_block", 128)])
def test_held_rows_leave_during_the_next_tile_or_after_it(verify, weights, rows, k):
    problem = f"m={2 * rows - 9},n=4,k={k},weights={weights}"
    verify(f"linear_hopper_*{weights}_bf16_{rows}", problem, f"tile_rows={rows}", sms=1)


@pytest.mark.parametrize("rows", [50, 100, 150, 440])
def test_upright_warpgroups_take_chunks_in_turn(verify, rows):
    verify("linear_hopper_*bf16*upright", f"m={rows},n=4,k=144,has_residual=1,{SCALED}", sms=1)


@pytest.mark.parametrize(
    ("variant", "problem"),
    [
        ("linear_hopper_*plain_bf16_256", "m=40,n=264,k=16"),
        ("linear_hopper_*e4m3_block_bf16_128", f"m=40,n=264,k=16,{SCALED}"),
        ("experts_hopper_input_gradient_*", "experts=2,rows=80,n=8,k=136,pass=input_gradient"),
        ("experts_hopper_weight_gradient_*", "experts=1,rows=3,n=136,k=136,pass=weight_gradient"),
    ],
)
def test_both_blocks_of_a_pair_get_the_shared_rows(verify, variant, problem):
    verify(variant, problem, "pair=2")


@pytest.mark.parametrize(("rows", "parts"), [(1, 4), (20, 3), (61, 2), (40, 8)])
def test_a_cluster_splits_k(verify, rows, parts):
    problem = f"m={rows},n=8,k=1000,x_stride_0=1008,w_stride_0=1008,has_residual=1,{SCALED}"
    verify("linear_hopper_*e4m3_block_bf16_128", problem, f"parts={parts}", sms=8)


@pytest.mark.parametrize("sms", [1, 8], ids=["through warp 1", "directly"])
@pytest.mark.parametrize("gate", ["none", "concatenated"])
@pytest.mark.parametrize(("tile", "rows"), [("32_x2", 17), ("128", 100)])
def test_low_tiles_store_a_ragged_output(verify, tile, rows, gate, sms):
    problem = f"m={rows},n=264,k=16,gate={gate},has_residual=1,{SCALED}"
    verify(f"linear_hopper_*e4m3_block_bf16_{tile}", problem, sms=sms)


def test_the_last_band_of_rows_is_lower(verify):
    verify("linear_hopper_*plain_bf16_256", "m=1100,n=136,k=8", "tile_rows=256,band_rows=1024", 3)


@pytest.mark.parametrize("rows", [40, 100, 256])
def test_upright_blocks_split_k_and_finish_a_chunk_each(verify, rows):
    problem = f"m={rows},n=4,k=144,has_residual=1,{SCALED}"
    verify("linear_hopper_*bf16_128_upright", problem, "parts=2")


@pytest.fixture(scope="module")
def widest_tile(run_command, tmp_path_factory):
    """A library of the one width that has code of its own, which the default library lacks."""
    folder = tmp_path_factory.mktemp("widest")
    (folder / "spec.toml").write_text(
        'version = 1\n[[variants]]\nfamily = "linear_scaled_hopper"\ntype = "bf16"\n'
        "rows = 256\ncolumns = 128\n"
    )
    run_command("generate", folder / "spec.toml", "-o", folder / "out", "--arch", "sm_90a")
    return folder / "out"


@pytest.mark.parametrize("tile", ["256x128", "256x112", "128x96"])
@pytest.mark.parametrize(
    "problem",
    [
        "n=264,has_residual=1,activation=relu,planted=inf",
        "n=192,gate=concatenated,activation=silu,has_residual=1",
        "n=136,gate=interleaved,activation=gelu_exact",
    ],
)
def test_a_tile_of_any_width_gives_each_column_its_own_scale(verify, widest_tile, tile, problem):
    options = ("--catalog", widest_tile) if tile == "256x128" else ()
    problem = f"m=3,k=144,has_bias=1,{SCALED},{problem}"
    verify(f"linear_scaled_hopper_bf16_{tile}", problem, "pair=2", options=options)


@pytest.mark.parametrize(
    ("variant", "weights"),
    [
        ("linear_scaled_hopper_bf16_256x112", SCALED),
        ("linear_hopper_*bf16_256_upright", SCALED),
        ("linear_hopper_*plain_bf16_256", "weights=plain"),
        ("linear_packed_*bf16_256_cut", "weights=int4"),
    ],
)
@pytest.mark.parametrize(
    ("problem", "pair", "sms"),
    [
        pytest.param("m=130,n=8,k=528", 1, 1, id="whole, and more steps than stages"),
        pytest.param("m=530,n=8,k=16", 1, 2, id="two whole, and then two pieces"),
        pytest.param("m=257,n=8,k=16", 1, 8, id="three pieces, and one has no rows"),
        pytest.param("m=80,n=136,k=16", 2, 4, id="pieces of a pair"),
    ],
)
def test_the_last_wave_is_cut_into_pieces(verify, variant, weights, problem, pair, sms):
    verify(variant, f"{problem},{weights}", f"pair={pair}", sms=sms)


@pytest.mark.parametrize("family", ["hopper", "portable"])
@pytest.mark.parametrize("weights", ["weights=plain", SCALED, f"{SCALED},scale_rows=1"])
@pytest.mark.parametrize(
    "gate", ["gate=concatenated,activation=silu", "gate=interleaved,activation=gelu_exact"]
)
def test_a_gate_meets_its_own_row_bias_and_scale(verify, family, weights, gate):
    verify(
        f"experts_{family}_forward_*",
        f"experts=2,rows=5,n=64,k=144,pass=forward,has_bias=1,{weights},{gate}",
    )


@pytest.mark.parametrize("family", ["hopper", "portable"])
def test_more_experts_than_a_warp_has_lanes(verify, family):
    verify(f"experts_{family}_*", "experts=40,rows=70,n=8,k=8")


@pytest.mark.parametrize(
    ("family", "knobs"),
    [("hopper", "copies_first=0"), ("hopper", "copies_first=1"), ("portable", "")],
)
@pytest.mark.parametrize("mode", ["pass=forward", f"pass=forward,{SCALED}", "pass=weight_gradient"])
def test_rows_are_gathered(verify, family, knobs, mode):
    verify(
        f"experts_{family}_*",
        f"experts=2,rows=170,tokens=31,n=8,k=144,has_gather=1,{mode}",
        knobs,
    )


@pytest.mark.parametrize(
    ("settings", "choice"),
    [
        # Gathering as it loads would copy 16 bytes at a row's end, of which 6 lie in the tensor.
        ("experts=8,rows=256,tokens=64,n=4096,k=1027,x_stride_0=1032,w_stride_1=1032,w_stride_0=4227072,"
         "has_gather=1,pass=forward", "copies_first=1"),
        # Nearly all of this time goes to storing the gradient.
        ("experts=16,rows=64,n=2048,k=2048,pass=weight_gradient", "experts_hopper"),
    ],
)  # fmt: skip
def test_what_experts_run_on_an_h100(run_command, settings, choice):
    options = ("--gpu", "h100", "--dtype", "bf16", "--set", settings, "--json")
    [problem] = json.loads(run_command("explain", "experts", *options).stdout)["problems"]
    assert choice in str(problem["chosen"])


def test_a_spec_can_list_several_pipelines_for_one_portable_tile(run_command, tmp_path):
    spec = tmp_path / "spec.toml"
    spec.write_text(
        'version = 1\n[[variants]]\nfamily = "linear_portable"\ntype = "f16"\n'
        "tile = [64, 64, 64]\nwarps = [[2, 2], [4, 1]]\nstages = [3, 4]\n"
    )
    run_command("generate", spec, "-o", tmp_path / "out", "--stop-after", "expand")
    variants = json.loads((tmp_path / "out/catalog.json").read_text())["variants"]
    ends = [each["name"].partition("64x64x64")[2] for each in variants if not each.get("reference")]
    assert ends == ["", "_2x2_s4", "_4x1_s3", "_4x1_s4"]


@pytest.mark.parametrize("operand", ["activations", "weights", "weights,scale_rows=1"])
@pytest.mark.parametrize("k", [144, 131])
def test_quantize_ends_in_ragged_blocks(verify, operand, k):
    verify("quantize_bf16_*", f"rows=130,k={k},operand={operand}")
