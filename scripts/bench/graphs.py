"""The cost of one subtask: in a worktree, and with no git work at all."""

import statistics
from pathlib import Path

from harness import RUNS, Json, git, median_ms, repository, scratch


def noop(key: str, *after: str) -> Json:
    return {"key": key, "run": ["/bin/true"], "workspace": "none", "depends_on": list(after)}


def chain(count: int) -> list[Json]:
    return [noop("n0")] + [noop(f"n{n}", f"n{n - 1}") for n in range(1, count)]


def fan(count: int) -> list[Json]:
    middle = [noop(f"n{n}", "first") for n in range(count)]
    return [noop("first"), *middle, noop("last", *(subtask["key"] for subtask in middle))]


def dispatch(binary: Path) -> Json:
    """A chain of 200 and a fan of 1,000, with the server and an eight-slot daemon in separate processes."""
    with scratch(binary) as muster:
        repo = repository(muster.root / "repo")
        muster.apart(repo)
        muster.complete(repo, chain(200))
        muster.complete(repo, fan(200))
        hops = [muster.complete(repo, chain(200))[0] / 200 for _ in range(RUNS)]
        rates = [1002 / muster.complete(repo, fan(1000))[0] * 1000 for _ in range(RUNS)]
        return {"chain_ms_per_hop": statistics.median(hops), "fan_tasks_per_s": statistics.median(rates)}


def scale(binary: Path) -> Json:
    """The cost of a subtask in a goal of 10,000, as a multiple of that in a goal of 1,000."""
    with scratch(binary) as muster:
        repo = repository(muster.root / "repo")
        muster.apart(repo)
        muster.complete(repo, fan(200))
        ratios = {}
        for shape in chain, fan:
            small = statistics.median(muster.complete(repo, shape(1000))[0] for _ in range(3)) / 1000
            ratios[f"{shape.__name__}_10000_to_1000"] = muster.complete(repo, shape(10_000))[0] / 10_000 / small
        return ratios


def worktrees(binary: Path) -> Json:
    """A chain of 20 subtasks that each change one file, delivery included, beside a fresh worktree for each."""
    figures = {}
    for files in 5_000, 50_000:
        with scratch(binary) as muster:
            repo = repository(muster.root / "repo", files)
            fresh = muster.root / "fresh"

            def as_peers_do() -> None:
                git(repo, "worktree", "add", "--quiet", "--detach", str(fresh))
                (fresh / "src/m0/p0/f0.txt").write_text("changed\n")
                git(fresh, "commit", "--quiet", "--all", "--message=Change")
                git(repo, "worktree", "remove", "--force", str(fresh))

            def edit(n: int) -> Json:
                after = [f"n{n - 1}"] if n else []
                return {"key": f"n{n}", "run": f"echo more >> src/m0/p{n}/f{n * 50}.txt", "depends_on": after}

            peer = median_ms(as_peers_do, 3)
            muster.up()
            first, *later = (muster.complete(repo, [edit(n) for n in range(20)])[0] / 20 for _ in range(4))
            own = statistics.median(later)
            figures[files] = {"fresh_worktree_ms": peer, "first_goal_ms": first, "pooled_ms": own, "times_faster": peer / own}
    return figures
