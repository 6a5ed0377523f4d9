"""Results as tables, for a terminal or in Markdown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from ._results import CEILING, FLAT_COPY, ON_TORCH, PLAIN_CAST, RESTRIDE, SEEDED, Cost, Results, Row

_WORST = 5  # Cases listed under a table that is too long to search by eye.
_LONG_TABLE = 20

# A column's title, and its cells. The first column, and those of words, are aligned to the left.
Columns = dict[str, list[str]]


@dataclass
class Table:
    title: str
    columns: Columns

    def render(self, markdown: bool) -> str:
        lines: list[list[str]] = []
        for index, (title, cells) in enumerate(self.columns.items()):
            if not any(cells):
                continue
            if markdown and title == "case":
                cells = [f"`{cell}`" for cell in cells]
            width = max(3, *map(len, [title, *cells]))
            left = index == 0 or title in ("family", "best peer", "unit")
            rule = "-" * width if left or not markdown else "-" * (width - 1) + ":"
            lines.append(
                [c.ljust(width) if left else c.rjust(width) for c in (title, rule, *cells)]
            )
        rows = zip(*lines, strict=True)
        if markdown:
            return "\n".join([f"### {self.title}\n", *(f"| {' | '.join(r)} |" for r in rows)])
        return "\n".join([self.title, *("  ".join(row).rstrip() for row in rows)])


def on_threads(count: int) -> str:
    return f"{count} thread{'s' * (count != 1)}"


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}" if value < 100 else f"{value:.0f}"


def _mean(values: Sequence[float | None]) -> str:
    known = [value for value in values if value is not None]
    return _figure(geometric_mean(known) if known else None)


def _least(values: Sequence[float | None]) -> str:
    return _figure(min((value for value in values if value is not None), default=None))


def _flat_share(row: Row) -> float | None:
    return row.share(FLAT_COPY) if FLAT_COPY in row.times else None


def _peer_cell(row: Row, peer: str) -> str:
    if peer in row.times:
        return "~" * row.times[peer].rough + _figure(row.share(peer))
    return "wrong" if row.not_run.get(peer, "").startswith("wrong") else "-"


def _versus_baseline(rows: Sequence[Row], table: Sequence[Row]) -> dict[str, list[float | None]]:
    """Scaling is judged by its time. A cast moves other bytes, so it is judged by its speed."""
    by_name = {row.case: row for row in table}
    times: list[float | None] = [None] * len(rows)
    speeds = times.copy()
    for index, row in enumerate(rows):
        if PLAIN_CAST in row.times:
            times[index] = row.times[RESTRIDE].seconds / row.times[PLAIN_CAST].seconds
        elif plain := by_name.get(row.baseline):
            if row.footprint == plain.footprint:
                times[index] = row.times[RESTRIDE].seconds / plain.times[RESTRIDE].seconds
            else:
                speeds[index] = row.speed() / plain.speed()
    return {"time / plain": times, "GB/s / plain": speeds}


def _cases(rows: Sequence[Row], table: Sequence[Row], peers: Sequence[str]) -> Columns:
    seeded = rows[0].suite in SEEDED
    return {
        "case": [row.case for row in rows],
        "family": [row.family * seeded for row in rows],
        "MiB": [_figure(row.footprint / 2**20) * seeded for row in rows],
        "ceiling GB/s": [f"{row.speed(CEILING):.1f}" for row in rows],
        "GB/s": [f"{row.speed():.1f}" for row in rows],
        "share": [_figure(row.share()) for row in rows],
        FLAT_COPY: [_figure(_flat_share(row)) for row in rows],
        "speedup": [_figure(row.speedup) for row in rows],
        "regret": [_figure(row.regret) for row in rows],
        **{peer: [_peer_cell(row, peer) for row in rows] for peer in peers},
        "best peer": [(row.best_peer or "") * (len(peers) > 1) for row in rows],
        "lead": [_figure(row.lead) for row in rows],
        **{name: list(map(_figure, v)) for name, v in _versus_baseline(rows, table).items()},
    }


def _groups(rows: Sequence[Row], cache_bytes: int) -> dict[str, Sequence[Row]]:
    parts = {"all": rows}
    if rows[0].suite == "sweep":
        parts = {
            "above the cache": [row for row in rows if row.footprint > cache_bytes],
            "in the cache": [row for row in rows if row.footprint <= cache_bytes],
        }
    groups: dict[str, Sequence[Row]] = {}
    for name, part in parts.items():
        groups[name] = part
        present = {row.family for row in part}
        for family in dict.fromkeys(row.family for row in rows) if len(present) > 1 else ():
            title = family if len(parts) == 1 else f"{name}: {family}"
            groups[title] = [row for row in part if row.family == family]
    return {name: group for name, group in groups.items() if group}


def _summary(rows: Sequence[Row], cache_bytes: int) -> Columns:
    columns: Columns = {}
    for name, group in _groups(rows, cache_bytes).items():
        shares, leads = [row.share() for row in group], [row.lead for row in group]
        peers = [row.share(row.best_peer) for row in group if row.best_peer]
        line = {
            "cases": name,
            "count": str(len(group)),
            "mean share": _mean(shares),
            "least share": _least(shares),
            "flat copy's mean": _mean([_flat_share(row) for row in group]),
            "mean speedup": _mean([row.speedup for row in group]),
            "least speedup": _least([row.speedup for row in group]),
            "mean regret": _mean([row.regret for row in group]),
            "best peer's mean": _mean(peers),
            "mean lead": _mean(leads),
            "least lead": _least(leads),
            "behind": str(sum(lead < 1 for lead in leads if lead)) * bool(peers),
        }
        for title, ratios in _versus_baseline(group, rows).items():
            line[title] = _mean(ratios) * (None not in ratios)
        for title, cell in line.items():
            columns.setdefault(title, []).append(cell)
    return columns


def _costs(costs: Sequence[Cost]) -> Columns:
    columns = {"case": [cost.case for cost in costs], "unit": [cost.unit for cost in costs]}
    for ours, peer in ((RESTRIDE, "NumPy"), (ON_TORCH, "PyTorch")):
        for name in (ours, peer):
            columns[name] = [_figure(cost.figures.get(name)) for cost in costs]
        columns[f"lead on {peer}"] = [
            _figure(c.figures[peer] / c.figures[ours]) if peer in c.figures else "" for c in costs
        ]
    return columns


def _tables(results: Results) -> Iterator[Table]:
    for (suite, threads), rows in results.tables().items():
        title = f"{suite}{f' (seed {results.seed})' * (suite in SEEDED)}, {on_threads(threads)}"
        peers = [p for p in results.peers if any(p in r.times or p in r.not_run for r in rows)]
        yield Table(title, _cases(rows, rows, peers))
        yield Table(f"{title}: summary", _summary(rows, results.cache_bytes))
        if len(rows) < _LONG_TABLE:
            continue
        large = [row for row in rows if row.footprint > results.cache_bytes]
        if worst := sorted(large, key=Row.share)[:_WORST]:
            yield Table(f"{title}: least shares above the cache", _cases(worst, rows, peers))
        if worst := sorted((r for r in rows if r.lead), key=lambda r: r.lead or 0)[:_WORST]:
            yield Table(f"{title}: least leads", _cases(worst, rows, peers))
    for threads in dict.fromkeys(cost.threads for cost in results.costs):
        costs = [cost for cost in results.costs if cost.threads == threads]
        yield Table(f"calls, {on_threads(threads)}", _costs(costs))


def _notes(results: Results) -> Iterator[str]:
    yield f"{results.machine}."
    if results.peers:
        versions = (f"{name} {version}".strip() for name, version in results.peers.items())
        yield f"Peers: {', '.join(versions)}."
    for name, reason in results.not_run.items():
        yield f"Not run: {name} ({reason})."
    yield f"Every result was checked bit for bit, then timed: best of {results.rounds} rounds."
    if results.rows:
        yield "A share is speed over the ceiling, the fastest plain copy. Means are geometric."
    if any(FLAT_COPY in row.times for row in results.rows):
        yield "The flat copy's figure is a share too. It copies the case's own buffers."
    if results.other_build:
        yield f"The speedup is restride's speed over that of {results.other_build}."
    if any(row.regret for row in results.rows):
        yield "The regret is restride's time over that of the best choice that can be forced on it."
    if any(row.best_peer for row in results.rows):
        yield "Peers' figures are shares too. The lead is restride's speed over the best peer's."
    if any(row.not_run for row in results.rows):
        yield "A dash: the peer does not offer the case."
    if any(time.rough for row in results.rows for time in row.times.values()):
        yield "A tilde: from the trial only, in which the peer was behind the best."


def report(results: Results, markdown: bool = False) -> str:
    tables = (table.render(markdown) for table in _tables(results))
    return "\n\n".join(["\n".join(_notes(results)), *tables])
