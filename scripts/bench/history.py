"""Costs that must not grow with what is stored, and the commands that meet large inputs."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from graphs import noop
from harness import Json, Muster, WebSocket, git, median_ms, repository, scratch, timed
from live import start_ms

ENTRIES_PER_GOAL = 500
PROJECT = {"repo": "/bench", "project": "bench"}


def play_daemon(link: WebSocket) -> None:
    """Answers every task at once with a transcript, so that a large history takes a minute to make."""
    entries = [{"n": n, "at": 0, "type": "text", "text": f"Line {n} of what an agent said."} for n in range(1, ENTRIES_PER_GOAL + 1)]
    transcript = json.dumps(entries)
    inspection = PROJECT | {"base": "0" * 40, "config": {}, "roles": {"roles": [], "skipped": []}, "notices": []}
    for message in link:
        if request := message.get("request"):
            link.send({"response": {"id": request["id"], "result": {"Ok": {"inspect": inspection}}}})
        elif task := message.get("assign"):
            link.send(f'{{"output": {{"task": "{task["task"]}", "entries": {transcript}}}}}')
            link.send({"report": {"task": task["task"], "fence": task["fence"], "reply": {"text": "Done."}}})
            link.send('"heartbeat"')


def fill(muster: Muster, goals: int) -> Json:
    link = WebSocket(muster.port, muster.token, "/link")
    offer = {"slots": 64, "labels": [], "runtimes": [], "projects": [PROJECT], "any_repo": False}
    link.send({"hello": {"protocol": 2, "version": "bench", "id": "bench", "name": "bench", "offer": offer, "leases": []}})
    threading.Thread(target=play_daemon, args=[link], daemon=True).start()
    muster.until(lambda: any(project["daemons"] for project in muster.get("/projects")))

    def finish(n: int) -> Json:
        goal = muster.start(Path(PROJECT["repo"]), [noop("work")], f"Goal number {n}")
        return muster.get(f"/goals/{goal['id']}?wait=true")

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(finish, range(goals)))[goals // 2]


def history(binary: Path) -> Json:
    """Milliseconds with 50 goals stored (one page), and with 10,000 goals and 5 million transcript entries."""
    figures: Json = {}
    for goals in 50, 10_000:
        with scratch(binary) as muster:
            muster.serve("server")
            goal = fill(muster, goals)
            times = {"start": start_ms(muster)}
            routes = {
                "goal_list": "/goals?limit=50",
                "goal_page": f"/goals/{goal['id']}",
                "transcript_page": f"/tasks/{goal['subtasks'][0]['task']}/transcript?after=200&limit=200",
                "inbox": "/inbox",
                "search": "/goals?q=number+25&limit=50",
                "search_with_no_match": "/goals?q=nothing&limit=50",
                "stats": "/stats",
            }
            times |= {name: median_ms(lambda: muster.request("GET", path), 51) for name, path in routes.items()}
            for name, time in times.items():
                figures.setdefault(name, {})[goals] = time
    return figures


def commands(binary: Path) -> Json:
    """Milliseconds for a whole command, with 10 and with 5,000 changed files (roles: 10 and 1,000 files)."""
    figures: Json = {}
    for size, roles in (10, 10), (5_000, 1_000):
        with scratch(binary) as muster:
            repo = repository(muster.root / "repo", size)
            (repo / "roles").mkdir()
            for n in range(roles):
                (repo / f"roles/role-{n}.md").write_text(f"---\nname: role-{n}\ndescription: Does job {n}.\n---\n" + "Work well.\n" * 100)
            git(repo, "add", "--all")
            git(repo, "commit", "--quiet", "--message=Add roles")
            muster.up()
            work = {"key": "work", "run": "find src -type f -exec sed -i 1d {} +"}
            elapsed, goal = muster.complete(repo, [work, {"key": "check", "kind": "verify", "run": "true", "depends_on": ["work"]}])
            reads = {
                "roles": ["roles", "--repo", str(repo)],
                "context": ["context", "--repo", str(repo)],
                "list": ["list"],
                "inbox": ["inbox"],
                "gc": ["gc"],
            } | {name: [name, goal["id"]] for name in ("show", "logs", "diff")}
            times = {"goal": elapsed} | {name: median_ms(lambda: muster.cli(*args)) for name, args in reads.items()}
            times |= {name: timed(lambda: muster.cli(name, goal["id"])) for name in ("persist", "accept")}
            for name, time in times.items():
                figures.setdefault(name, {})[size] = time
    return figures
