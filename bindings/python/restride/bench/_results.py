"""What a run measured. Tables and charts are made from this alone, so also from its JSON."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

CEILING, RESTRIDE, ON_TORCH = "ceiling", "restride", "restride on PyTorch"
FLAT_COPY, OTHER_BUILD, BEST_CHOICE = "flat copy", "other build", "best choice"
PLAIN_CAST = "plain cast"  # The same call with no scale, shift or second term.
SEEDED = "sweep", "everyday", "updates"  # The suites of random cases.
_NOT_PEERS = CEILING, RESTRIDE, FLAT_COPY, OTHER_BUILD, BEST_CHOICE, PLAIN_CAST


@dataclass
class Time:
    seconds: float
    variant: str = ""
    rough: bool = False  # From the trial only, where it was behind the best peer.


@dataclass
class Row:
    """One case on one number of threads."""

    suite: str
    case: str
    family: str
    threads: int
    traffic: int
    footprint: int
    times: dict[str, Time] = field(default_factory=dict)  # By contender.
    not_run: dict[str, str] = field(default_factory=dict)  # Why a peer has no time.
    baseline: str = ""  # The case of the same rounds to compare with.
    plan: str = ""  # What Plan.explain() said.

    def speed(self, contender: str = RESTRIDE) -> float:
        """In GB/s."""
        return self.traffic / self.times[contender].seconds / 1e9

    def share(self, contender: str = RESTRIDE) -> float:
        return self.times[CEILING].seconds / self.times[contender].seconds

    @property
    def best_peer(self) -> str | None:
        peers = (name for name in self.times if name not in _NOT_PEERS)
        return max(peers, key=self.speed, default=None)

    @property
    def lead(self) -> float | None:
        """How many times as fast as the best peer restride is."""
        return self.speed() / self.speed(self.best_peer) if self.best_peer else None

    @property
    def speedup(self) -> float | None:
        """How many times as fast as the other build restride is."""
        return self.speed() / self.speed(OTHER_BUILD) if OTHER_BUILD in self.times else None

    @property
    def regret(self) -> float | None:
        """Restride's time over that of its best choice, which may be the one that it made."""
        return max(1, self.speed(BEST_CHOICE) / self.speed()) if BEST_CHOICE in self.times else None


@dataclass
class Cost:
    """A line of the `calls` suite: a figure for each contender, where less is better."""

    case: str
    threads: int
    unit: str
    figures: dict[str, float]


@dataclass
class Results:
    machine: str  # The hardware and the build, in words.
    cache_bytes: int
    rounds: int
    seed: int
    peers: dict[str, str] = field(default_factory=dict)  # Their versions.
    not_run: dict[str, str] = field(default_factory=dict)  # Peers and cases, with the reason.
    rows: list[Row] = field(default_factory=list)
    costs: list[Cost] = field(default_factory=list)
    other_build: str = ""  # Its name, if there was one.

    def tables(self) -> dict[tuple[str, int], list[Row]]:
        """The rows by suite and number of threads."""
        tables: dict[tuple[str, int], list[Row]] = {}
        for row in self.rows:
            tables.setdefault((row.suite, row.threads), []).append(row)
        return tables

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        fields = json.loads(path.read_text())
        for row in fields["rows"]:
            row["times"] = {name: Time(**time) for name, time in row["times"].items()}
        fields["rows"] = [Row(**row) for row in fields["rows"]]
        fields["costs"] = [Cost(**cost) for cost in fields["costs"]]
        return Results(**fields)

    def update(self, later: "Results") -> None:
        """Takes in a later run, whose figures replace those of the same case."""
        if later.machine != self.machine:
            raise ValueError(f"results of '{later.machine}' do not go with '{self.machine}'")
        self.rounds = min(self.rounds, later.rounds)
        if any(row.suite in SEEDED for row in later.rows) and later.seed != self.seed:
            self.rows = [row for row in self.rows if row.suite not in SEEDED]
            self.seed = later.seed
        self.other_build = later.other_build or self.other_build
        self.peers |= later.peers
        self.not_run = {
            name: reason
            for name, reason in (self.not_run | later.not_run).items()
            if name not in self.peers
        }
        self.rows = list({(r.suite, r.case, r.threads): r for r in self.rows + later.rows}.values())
        self.costs = list({(c.case, c.threads): c for c in self.costs + later.costs}.values())
