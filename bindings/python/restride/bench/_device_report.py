"""What a run on a GPU measured, as Markdown and as JSON."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean

from ._device_peers import FOREACH, GRAPH, LOOP
from ._report import Table

AUTO = "auto"
STRATEGIES = (AUTO, "elementwise", "threadtile", "grouptile")


@dataclass
class Times:
    """Seconds for one call."""

    host: float
    device: float | None
    end_to_end: float


@dataclass
class DeviceRow:
    suite: str
    case: str
    traffic: int
    may_be_cached: bool
    baseline: str = ""
    ceiling: float = 0  # The seconds of a plain copy with as much traffic.
    times: dict[str, Times] = field(default_factory=dict)  # By strategy or peer.
    not_run: dict[str, str] = field(default_factory=dict)

    def share(self, name: str = AUTO) -> float:
        return self.ceiling / self.times[name].end_to_end

    def cells(self, plain: "DeviceRow | None") -> dict[str, str]:
        def ratio(numerator: float | None, seconds: float | None) -> str:
            return f"{numerator / seconds:.2f}" if numerator and seconds else ""

        own = self.times[AUTO]
        cells = {
            "case": self.case + " *" * self.may_be_cached,
            "ceiling, GB/s": ratio(self.traffic / 1e9, self.ceiling),
            "host, µs": f"{own.host * 1e6:.1f}",
            "device, µs": f"{(own.device or 0) * 1e6:.1f}",
            "end to end, µs": f"{own.end_to_end * 1e6:.1f}",
            "share": f"{self.share():.2f}",
        }
        for name in STRATEGIES:
            cells[name] = ratio(self.ceiling, self.times[name].device) if name in self.times else ""
        for name in (LOOP, FOREACH, GRAPH):
            absent = "wrong" if self.not_run.get(name, "").startswith("wrong") else ""
            cells[name] = f"{self.share(name):.2f}" if name in self.times else absent
        return cells | {
            "time / plain": ratio(own.device, plain.times[AUTO].device) if plain else ""
        }


@dataclass
class DeviceResults:
    machine: str
    rounds: int
    rows: list[DeviceRow] = field(default_factory=list)
    not_run: dict[str, str] = field(default_factory=dict)

    def markdown(self) -> str:
        parts = [
            f"{self.machine}. Times are medians of {self.rounds} rounds, and every result was "
            "checked first. The share and those of PyTorch's loop, foreach and graph are end to "
            "end. The strategies' shares are on the device alone."
        ]
        for suite in dict.fromkeys(row.suite for row in self.rows):
            rows = {row.case: row for row in self.rows if row.suite == suite}
            cells = [row.cells(rows.get(row.baseline)) for row in rows.values()]
            columns = {title: [each[title] for each in cells] for title in cells[0]}
            shares = [row.share() for row in rows.values()]
            parts += [
                Table(suite, columns).render(markdown=True),
                f"Mean share {geometric_mean(shares):.2f}, least {min(shares):.2f}.",
            ]
        if any(row.may_be_cached for row in self.rows):
            parts.append("A case with a * is so small that it may have stayed in the cache.")
        if self.not_run:
            parts.append("\n".join(f"- Not run: {k}: {why}" for k, why in self.not_run.items()))
        return "\n\n".join(parts)

    def save(self, folder: Path) -> None:
        (folder / "device.json").write_text(json.dumps(asdict(self), indent=1) + "\n")
        (folder / "device.md").write_text(self.markdown() + "\n", encoding="utf-8")
