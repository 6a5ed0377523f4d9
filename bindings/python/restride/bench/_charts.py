"""Results as pictures. Only this module needs matplotlib."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ._report import on_threads
from ._results import RESTRIDE, SEEDED, Results, Row

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#E69F00", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#000000")
_GREY = "#777777"
_MARKERS = "osD^v<>"
_LEGEND_COLUMNS = 5  # No more fit under a chart of one panel.
_SHARE = "share of the copy ceiling"


def _tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_axisbelow(True)


def _label(row: Row) -> str:
    times = " \N{MULTIPLICATION SIGN} ("
    return row.case.replace("x(", times).replace("+", " + ").replace(") (", "), perm (")


def _bars(axes: Axes, rows: Sequence[Row], peers: Sequence[str]) -> None:
    """A bar for restride, with a mark for each peer on it."""
    places = range(len(rows))
    bars = axes.barh(places, [row.share() for row in rows], 0.7, color="#A6CEE8", label=RESTRIDE)
    for label in axes.bar_label(bars, fmt="%.2f", padding=4, fontsize=9, color=_COLOURS[0]):
        label.set(weight="bold", bbox={"facecolor": "white", "edgecolor": "none", "pad": 1})
    for peer, colour, marker in zip(peers, ("black", *_COLOURS[1:]), _MARKERS, strict=False):
        if points := [(row.share(peer), i) for i, row in enumerate(rows) if peer in row.times]:
            x, y = zip(*points, strict=True)
            axes.scatter(
                x, y, 26, colour, marker=marker, edgecolors="white", linewidths=0.5, label=peer
            )
    axes.axvline(1, color=_GREY, linestyle="--", linewidth=1, zorder=0)
    axes.set_yticks(places, [_label(row) for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0, labelsize=9)
    axes.set_xlabel(_SHARE)


def _scatter(axes: Axes, rows: Sequence[Row], cache_bytes: int) -> None:
    """Share against size, with a line from each case to its best peer."""
    for index, family in enumerate(sorted({row.family for row in rows})):
        points = [(row.footprint / 2**20, row.share()) for row in rows if row.family == family]
        x, y = zip(*points, strict=True)
        axes.scatter(x, y, 30, _COLOURS[index], marker=_MARKERS[index], label=family, zorder=3)
    if lines := [
        (r.footprint / 2**20, r.share(r.best_peer), r.share()) for r in rows if r.best_peer
    ]:
        x, peer, ours = zip(*lines, strict=True)
        axes.vlines(x, peer, ours, color="#DDDDDD", linewidth=1)
        axes.scatter(x, peer, 30, _GREY, marker="_", label="best peer")
    axes.axhline(1, color=_GREY, linestyle="--", linewidth=1)
    axes.axvline(cache_bytes / 2**20, color=_GREY, linestyle=":", linewidth=1, label="last cache")
    axes.set_xscale("log")
    axes.set_xlabel("sources and destinations, MiB")


def _chart(results: Results, suite: str, tables: dict[int, list[Row]]) -> Figure:
    top = 1.12 * max(
        1, *(r.share(name) for rows in tables.values() for r in rows for name in r.times)
    )
    longest = max(map(len, tables.values()))
    size = 4 + 3.2 * len(tables), 4.8 if suite in SEEDED else 1.6 + 0.27 * longest
    figure = Figure(size, layout="constrained")
    panels = figure.subplots(1, len(tables), sharey=True, squeeze=False)[0]
    for axes, (threads, rows) in zip(panels, tables.items(), strict=True):
        if suite in SEEDED:
            _scatter(axes, rows, results.cache_bytes)
            axes.set_ylim(0, top)
            panels[0].set_ylabel(_SHARE)
        else:
            _bars(axes, rows, list(results.peers))
            axes.set_xlim(0, top)
        axes.set_title(on_threads(threads), fontsize=10)
        _tidy(axes)
    legend = dict(zip(*reversed(panels[0].get_legend_handles_labels()), strict=True))
    labels = sorted(legend, key=lambda label: label != RESTRIDE)
    handles = [legend[label] for label in labels]
    columns = min(len(labels), _LEGEND_COLUMNS)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
    figure.suptitle(f"{suite}: {results.machine}", fontsize=10)
    return figure


def draw(results: Results, folder: Path) -> list[Path]:
    """Writes a chart for each suite, with a panel for each number of threads."""
    suites: dict[str, dict[int, list[Row]]] = {}
    for (suite, threads), rows in results.tables().items():
        # The scaled forms of `batches` would bury its picture. They are in the table.
        shown = [row for row in rows if suite != "batches" or not row.baseline]
        suites.setdefault(suite, {})[threads] = shown
    paths = []
    for suite, tables in suites.items():
        # Panels share their labels, so they show only the cases that all of them have.
        common = set.intersection(*({row.case for row in rows} for rows in tables.values()))
        if common:
            alike = {n: [row for row in rows if row.case in common] for n, rows in tables.items()}
            paths.append(folder / f"{suite}.png")
            _chart(results, suite, alike).savefig(paths[-1], dpi=130)
    return paths
