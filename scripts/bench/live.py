"""What a person feels: output arriving, a cancel taking effect, start-up, and an idle Muster."""

import os
import select
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from graphs import fan, noop
from harness import Json, Muster, WebSocket, repository, scratch, timed


def running_tasks(muster: Muster, goal: str, count: int) -> list[str]:
    def tasks() -> list[str]:
        return [subtask["task"] for subtask in muster.get(f"/goals/{goal}")["subtasks"] if subtask["task"]]

    muster.until(lambda: len(tasks()) == count)
    return tasks()


def output(binary: Path) -> Json:
    """From a command's print to a WebSocket client, with 20 tasks that each print 50 lines a second."""
    script = "exec 3<> <(:); read -t 1 -u 3; for n in {1..250}; do echo $EPOCHREALTIME; read -t 0.02 -u 3; done; true"
    with scratch(binary) as muster:
        muster.up(slots=20)
        subtasks = [noop(f"n{n}") | {"run": ["bash", "-c", script]} for n in range(20)]
        goal = muster.start(repository(muster.root / "repo"), subtasks)

        def listen(task: str) -> list[float]:
            entries = (entry for entry in WebSocket(muster.port, muster.token, f"/tasks/{task}/stream") if entry["type"] == "output")
            return [(time.time() - float(line)) * 1000 for entry in entries for line in entry["text"].split()]

        with ThreadPoolExecutor(20) as pool:
            delays = [delay for some in pool.map(listen, running_tasks(muster, goal["id"], 20)) for delay in some]
        if len(delays) != 5000:
            raise RuntimeError(f"{len(delays)} of 5000 lines arrived")
        return {"median_ms": statistics.median(delays), "p99_ms": statistics.quantiles(delays, n=100)[98]}


def cancel(binary: Path) -> Json:
    """From sending a cancel to the exit of a shell and its two children, one of them in a session of its own."""
    with scratch(binary) as muster:
        repo = repository(muster.root / "repo")
        muster.up()
        delays = []
        for _ in range(10):
            goal = muster.start(repo, [noop("n") | {"run": "sleep 60 & a=$!; setsid sleep 60 & echo $$ $a $!; wait"}])
            stream = WebSocket(muster.port, muster.token, f"/tasks/{running_tasks(muster, goal['id'], 1)[0]}/stream")
            pids = next(entry for entry in stream if entry["type"] == "output")["text"].split()
            handles = [os.pidfd_open(int(pid)) for pid in pids]

            def end() -> None:
                muster.post(f"/goals/{goal['id']}/actions", {"action": "cancel"})
                if not all(select.select([handle], [], [], 30)[0] for handle in handles):
                    raise RuntimeError("a process outlived the cancel")

            delays.append(timed(end))
        return {"median_ms": statistics.median(delays), "worst_ms": max(delays)}


def start_ms(muster: Muster) -> float:
    times = []
    for _ in range(9):
        muster.stop()
        times.append(timed(muster.up))
    return statistics.median(times)


def family(pid: int) -> list[int]:
    children = (file.read_text().split() for file in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid] + [member for some in children for child in some for member in family(int(child))]


def at_rest(pid: int) -> Json:
    def cpu_ns() -> int:
        threads = (file for member in family(pid) for file in Path(f"/proc/{member}/task").glob("*/schedstat"))
        return sum(int(file.read_text().split()[0]) for file in threads)

    # Idle pool threads end within this time, and would take their counters with them.
    time.sleep(12)
    before = cpu_ns()
    time.sleep(10)
    lines = (line for member in family(pid) for line in Path(f"/proc/{member}/smaps_rollup").read_text().splitlines())
    kilobytes = sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return {"pss_mb": kilobytes / 1024, "cpu_percent": (cpu_ns() - before) / 1e8}


def idle(binary: Path) -> Json:
    """`muster up` from exec until its daemon is connected; then it and its children at rest, fresh and after work."""
    with scratch(binary) as muster:
        figures = {"first_start_ms": timed(muster.up), "start_ms": start_ms(muster)}
        pid = muster.processes[-1].pid
        figures["fresh"] = at_rest(pid)
        muster.complete(repository(muster.root / "repo"), fan(200))
        return figures | {"after_work": at_rest(pid)}
