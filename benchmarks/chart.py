"""Draws Headrace's ratio to each peer: `python -m benchmarks.chart RESULTS.json > chart.svg`."""

import json
import math
import sys
from html import escape
from itertools import product
from pathlib import Path
from statistics import median

_LEFT, _UNIT, _ROW = 620, 80, 26  # where labels end, and the width of a factor of ten


def ratios(results):
    """Each of Headrace's contenders beside each peer. Above 1, Headrace is ahead."""
    for result in results:
        if "samples" not in result or result["work"].endswith("p99"):
            continue
        medians = {name: median(runs) for name, runs in result["samples"].items()}
        own = [name for name in medians if name.startswith("Headrace")]
        peers = [name for name in medians if name not in own]
        is_rate = "/s" in result["unit"] or "a second" in result["unit"]
        for name, peer in product(own, peers):
            ours, theirs = medians[name], medians[peer]
            label = f"{result['work']}{name.removeprefix('Headrace')}: {peer}"
            yield label, ours / theirs if is_rate else theirs / ours


def draw(rows):
    height = _ROW * (len(rows) + 1)
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1040 {height}"'
    yield ' font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>'
    axis = _LEFT + 3 * _UNIT // 2
    for place, (label, ratio) in enumerate(rows):
        y, length = _ROW * place + 14, _UNIT * math.log10(ratio)
        colour = "#1a7f64" if ratio >= 1 else "#b5533c"
        yield f'<text x="{_LEFT}" y="{y + 13}" text-anchor="end">{escape(label)}</text>'
        bar = f'x="{axis + min(length, 0):.0f}" y="{y}" width="{abs(length):.0f}" height="17"'
        yield f'<rect {bar} fill="{colour}"/>'
        times = f"{float(f'{ratio:.2g}'):g} times"
        yield f'<text x="{axis + max(length, 0) + 6:.0f}" y="{y + 13}">{times}</text>'
    yield f'<path d="M{axis} 8V{height - 8}" stroke="#333"/></svg>'


if __name__ == "__main__":
    print(*draw(list(ratios(json.loads(Path(sys.argv[1]).read_text())))), sep="\n")
