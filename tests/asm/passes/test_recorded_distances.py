"""The assembler keeps every distance that an H100 was seen to need."""

from pathlib import Path

from tests.asm.passes import timing_probes


def test_no_pair_is_closer_than_the_hardware_allows():
    lines = Path(__file__).with_name("h100_distances.txt").read_text().splitlines()[1:]
    rows = [line.split(" | ") for line in lines]
    needed = {(first, second): int(least) for least, first, second in rows if int(least) > 1}
    assert len(needed) > 500
    chosen = dict(zip(needed, timing_probes.chosen_distances(list(needed)), strict=True))
    assert {pair: cycles for pair, cycles in chosen.items() if cycles < needed[pair]} == {}
