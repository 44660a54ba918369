"""Makes the tables of docs/benchmarks.md, and the README's table and chart, from results/."""

import argparse
import csv
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from html import escape
from pathlib import Path
from statistics import geometric_mean

RESULTS = Path(__file__).parent / "results"
# The files of each table. The chart has those of the first few.
TABLES = {
    "gemm": ["gemm_f32", "gemm_f32_split", "gemm_tf32", "gemm_f16", "gemm_bf16", "gemm_e4m3"],
    "conv": ["conv_f32", "conv_f32_transforms", "conv_f16", "conv_bf16", "conv_tf32"],
    "attention": ["attention_bf16"],
    "layers": ["gemm_w4a16", "gemm_e4m3_block", "experts_bf16"],
    "sm_86": ["gemm_f16_sm_86", "gemm_bf16_sm_86", "gemm_f32_sm_86", "conv_f16_sm_86"],
}
CHARTED = ["gemm", "conv", "attention", "layers"]
SHAPES = {
    "gemm": "{op} {m}×{n}×{k}",
    "experts": "{experts} experts, {rows}×{n}×{k}",
    "conv": "`{pass}`, {c} to {k} channels, {h}×{w}, {r}×{s}",
    "attention": "batch {batch}, {heads} heads of {head_dim}, {q_len}×{kv_len}, causal {causal}",
}
MARKER = "<!-- benchmarks/summarize.py --readme README.md writes this table. -->\n\n"
MODELS_MARKER = "<!-- benchmarks/summarize.py --models docs/models.md writes this table. -->\n\n"
# The README's rows: the work, its peer, its file, and the cells that select rows from the file.
HEADLINES = [
    ("[whole models](docs/models.md), in a graph", "stock PyTorch", "models", "mode=graph"),
    ("language models' prefill and decoding, eager", "stock PyTorch", "models", "mode=eager"),
    ("training steps, compiled", "stock PyTorch", "models", "mode=compile"),
    ("f32 GEMM", "cuBLASLt", "gemm_f32", ""),
    ("f32 GEMM with `f32_split`, large", "cuBLASLt in f32", "gemm_f32_split", ""),
    ("tf32 GEMM, large", "cuBLASLt", "gemm_tf32", ""),
    ("f16 GEMM, large", "cuBLASLt", "gemm_f16", "suite=large"),
    ("f16 GEMM, odd sizes", "cuBLASLt", "gemm_f16", "suite=ragged"),
    ("bf16 GEMM, language models", "cuBLASLt", "gemm_bf16", "suite=llm"),
    ("fp8 GEMM, language models", "cuBLASLt", "gemm_e4m3", ""),
    ("f16 convolution", "cuDNN", "conv_f16", ""),
    ("bf16 convolution, channels last", "cuDNN", "conv_bf16", "layout=channels_last"),
    ("bf16 convolution, channels first", "cuDNN", "conv_bf16", "layout=channels_first"),
    ("tf32 convolution", "cuDNN", "conv_tf32", ""),
    ("f32 convolution", "cuDNN", "conv_f32", ""),
    (
        "attention, forward",
        "cuDNN or FlashAttention-2",
        "attention_bf16",
        "suite=attention,pass=forward",
    ),
    ("attention, backward", "the same", "attention_bf16", "pass=backward"),
    ("attention, decoding", "the same", "attention_bf16", "suite=decode"),
    ("4-bit weights, 1 row", "cuBLASLt in bf16", "gemm_w4a16", "m=1"),
    ("block-scaled fp8", "cuBLASLt", "gemm_e4m3_block", ""),
    ("experts, forward", "`torch._grouped_mm`", "experts_bf16", "pass=forward"),
    ("fused expressions", "`torch.compile`", "fusion_f16", ""),
]


@dataclass
class Suite:
    operation: str
    name: str
    dtype: str
    rows: list[dict[str, str]]
    has_shipped_tuning: bool

    def ratios(self, peer: str = "peer_us", ours: str = "ours_us") -> list[float]:
        return [float(row[peer]) / float(row[ours]) for row in self.rows if row.get(peer)]


def suites_of(row: dict[str, str]) -> list[str]:
    suite = row["suite"]
    if suite in ("attention", "experts"):
        return [f"{suite}, {row['pass'].replace('_', ' ')}"]
    if suite == "modern-conv":
        return [f"{suite}, {row['layout'].replace('_', ' ')}"]
    if row["dtype"] == "w4a16":  # Few rows are bound by memory, and many by arithmetic.
        rows = int(row["m"])
        return [
            f"{suite}, {'1 to 16' if rows <= 16 else '4096' if rows == 4096 else '64 to 1024'} rows"
        ]
    return [suite, "convnets, first layers"] if suite == "convnets" and row["c"] == "3" else [suite]


def read_suites(title: str) -> list[Suite]:
    suites = []
    for stem in TABLES[title]:
        operation, dtype = stem.removesuffix("_sm_86").split("_", 1)
        path = RESULTS / f"{stem}.csv"
        if not path.exists():
            continue
        rows = defaultdict(list)
        with path.open(newline="") as file:
            for row in csv.DictReader(file):
                for name in suites_of(row) if row["peer_us"] else []:
                    rows[name].append({"op": "nt"} | row)  # A layer's rows have no op.
        suites += [
            Suite(operation, name, dtype, rows[name], title != "sm_86") for name in sorted(rows)
        ]
    return suites


def figures(ratios: list[float]) -> list[str]:
    """The geometric mean and the worst."""
    return [f"{geometric_mean(ratios):.2f}", f"{min(ratios):.2f}"] if ratios else ["-", "-"]


def table(suites: list[Suite]) -> str:
    """Where no tuning is shipped, the untuned choice gets columns too."""
    is_shipped = suites[0].has_shipped_tuning
    heads = ["Ratio", "Worst"] if is_shipped else ["Tuned", "Worst", "Untuned", "Worst"]
    lines = [
        f"| Type | Suite | Shapes | {' | '.join(heads)} | Back to back | The worst shape |",
        f"|---|---|{'--:|' * (len(heads) + 2)}---|",
    ]
    for suite in suites:
        tuned, untuned = suite.ratios(), suite.ratios("peer_default_us", "untuned_us")
        worst = SHAPES[suite.operation].format_map(suite.rows[tuned.index(min(tuned))])
        chained = suite.ratios("peer_chained_us", "ours_chained_us")
        cells = [suite.dtype, suite.name, str(len(tuned)), *figures(tuned)]
        cells += [] if is_shipped else figures(untuned)
        cells += [figures(chained)[0], worst]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def raced_rows(stem: str) -> list[dict[str, str]]:
    """Those with a peer's time, if the file exists."""
    path = RESULTS / f"{stem}.csv"
    lines = path.read_text().splitlines() if path.exists() else []
    return [row for row in csv.DictReader(lines) if row["peer_us"]]


def models_table() -> str:
    def over(row: dict[str, str], above: str, below: str) -> str:
        return f"{float(row[above]) / float(row[below]):.2f}" if float(row[below] or 0) else "-"

    rows = raced_rows("models")
    if not rows:
        return "No model has been timed yet."
    lines = [
        f"| Workload, on an {rows[0]['gpu']} | Mode | Ours, ms | Stock, ms | Ratio "
        "| First step: ours, s | Stock, s | Peak memory over stock's |",
        "|---|---|--:|--:|--:|--:|--:|--:|",
    ]
    for row in rows:
        cells = [row["workload"], row["mode"]]
        cells += [f"{float(row[f'{side}_us']) / 1000:.2f}" for side in ("ours", "peer")]
        cells += [over(row, "peer_us", "ours_us")]
        cells += [f"{float(row[f'{side}_first_s']):.2f}" for side in ("ours", "peer")]
        cells += [over(row, "ours_peak_mib", "peer_peak_mib")]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def headline_table() -> str:
    lines = [
        "| Work | Compared with | Shapes | Geometric mean | Worst | Shapes below 1 |",
        "|---|---|--:|--:|--:|--:|",
    ]
    for work, peer, stem, cells in HEADLINES:
        wanted = dict(re.findall(r"(\w+)=(\w+)", cells))
        rows = [row for row in raced_rows(stem) if wanted.items() <= row.items()]
        if not rows:
            continue
        ratios = [float(row["peer_us"]) / float(row["ours_us"]) for row in rows]
        losses = sum(ratio < 1 for ratio in ratios)
        lines.append(
            f"| {work} | {peer} | {len(ratios)} | {' | '.join(figures(ratios))} | {losses} |"
        )
    return "\n".join(lines)


def with_table(page: str, marker: str, table: str) -> str:
    """Replaces the table that follows the comment which names this script."""
    before, marker, rest = page.partition(marker)
    _, gap, after = rest.partition("\n\n")
    return before + marker + table + gap + after


def with_headline_table(readme: str) -> str:
    return with_table(readme, MARKER, headline_table())


def chart() -> str:
    """A row for each suite, on a logarithmic axis: a dot a shape, and a bar at the mean."""
    suites = [suite for title in CHARTED for suite in read_suites(title)]
    left, right, top, pitch = 230, 700, 48, 26
    bottom = top + pitch * len(suites)
    ratios = [ratio for suite in suites for ratio in suite.ratios()]
    low, high = 0.95 * min(ratios), 1.05 * max(ratios)

    def x(ratio: float) -> float:
        return round(left + (right - left) * math.log(ratio / low) / math.log(high / low), 1)

    def text(at: float, y: float, words: str, anchor: str) -> str:
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    title = "The peer's time over ours on an H100: each shape, and the geometric mean"
    parts = ['<rect width="100%" height="100%" fill="white"/>', text(16, 26, title, "start")]
    for tick in (tick for tick in (0.5, 0.8, 1, 1.5, 2, 3, 4, 6, 8) if low < tick < high):
        color = "black" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{x(tick)} {top}V{bottom}" stroke="{color}"/>')
        parts.append(text(x(tick), bottom + 18, f"{tick}×", "middle"))
    for number, suite in enumerate(suites):
        y, mean = top + pitch * (number + 0.5), geometric_mean(suite.ratios())
        dots = "".join(f'<circle cx="{x(ratio)}" cy="{y}" r="3.5"/>' for ratio in suite.ratios())
        parts += [
            text(left - 12, y + 4, f"{suite.dtype} {suite.name}", "end"),
            f'<g fill="#1f6fb5" fill-opacity="0.35">{dots}</g>',
            f'<path d="M{x(mean)} {y - 9}v18" stroke="#d9480f" stroke-width="3"/>',
            text(right + 48, y + 4, f"{mean:.2f}×", "end"),
        ]
    size = f'width="{right + 64}" height="{bottom + 32}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chart", type=Path, metavar="FILE.svg")
    parser.add_argument("--readme", type=Path, metavar="README.md", help="renew its table")
    parser.add_argument("--models", type=Path, metavar="docs/models.md", help="renew its table")
    options = parser.parse_args()
    print(*(table(read_suites(title)) for title in TABLES), sep="\n\n")
    if options.chart:
        options.chart.write_text(chart())
    if options.readme:
        options.readme.write_text(with_headline_table(options.readme.read_text()))
    if page := options.models:
        page.write_text(with_table(page.read_text(), MODELS_MARKER, models_table()))


if __name__ == "__main__":
    main()
