"""Made-up records."""

import numpy as np

from bench.records.record import Record, SeedScore
from bench.runtime.provenance import Environment
from bench.scoring.estimates import mean_of


def record(name, gains, kind="retrained", metric="PSNR", **more):
    """Videos differ far more than methods do, so only a paired comparison can tell these rows apart."""
    rng = np.random.default_rng(len(name))
    runs = [mean_of(np.linspace(10, 30, 12) + gain + rng.normal(0, 0.05, 12)) for gain in gains]
    return record_of(name, runs, kind, metric, **more)


def record_of(name, runs, kind="retrained", metric="PSNR", **more):
    """Return the record of a row with these estimates, one for each seed."""
    fields = {
        "format": 1,
        "table": "table5",
        "scale": "small",
        "data": "lol",
        "comparison": "c0ffee00",
        "protocol": "Made up for a test.",
        "columns": [metric],
        "name": name,
        "position": 0,
        "kind": kind,
        "about": "",
        "metrics": {metric: float(np.mean([run.value for run in runs]))},
        "intervals": {metric: runs[0].interval()},
        "seed_spread": {},
        "unavailable": {},
        "seeds": list(range(len(runs))),
        "overrides": {},
        "validation": False,
        "command": "",
        "fingerprints": {},
        "seconds": 1.0,
        "environment": Environment(None, False, {}, {}),
        "by_seed": {metric: [SeedScore(run.value, run.left_out.tolist()) for run in runs]},
        "stages": [],
    }
    return Record(**fields | more)
