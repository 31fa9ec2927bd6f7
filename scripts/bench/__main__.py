"""Measures a Muster binary through its public interfaces, with default durability and the sandbox on.

Usage: python3 scripts/bench MUSTER [MEASURE...]

Prints one JSON line for each measure. Needs Linux and Python 3.11. Data goes under TMPDIR, so point that at the disk
to be measured. All traffic stays on loopback.
"""

import json
import sys
from pathlib import Path

import graphs
import history
import live
from harness import Json

ALL = [graphs.worktrees, live.output, live.cancel, graphs.dispatch, live.idle, graphs.scale, history.history, history.commands]
MEASURES = {measure.__name__: measure for measure in ALL}


def rounded(value: Json) -> Json:
    return {key: rounded(inner) for key, inner in value.items()} if isinstance(value, dict) else float(f"{value:.3g}")


if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(MEASURES):
    sys.exit(f"{__doc__}\nMeasures: {' '.join(MEASURES)}")
for name in sys.argv[2:] or MEASURES:
    print(json.dumps({"measure": name} | rounded(MEASURES[name](Path(sys.argv[1]).resolve()))), flush=True)
