"""A scratch Muster, and clients for its public interfaces."""

import base64
import contextlib
import http.client
import json
import os
import socket
import statistics
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

Json = Any
RUNS = 5
GIT_IDENTITY = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]


def timed(work: Callable[[], object]) -> float:
    """Milliseconds."""
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def median_ms(work: Callable[[], object], runs: int = RUNS) -> float:
    return statistics.median(timed(work) for _ in range(runs))


def git(repo: Path, *args: str) -> str:
    command = ["git", *GIT_IDENTITY, "-c", "gc.auto=0", "-C", str(repo), *args]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def repository(path: Path, files: int = 1) -> Path:
    """A packed repository of small files, fifty to a folder."""
    for n in range(files):
        file = path / f"src/m{n // 2500}/p{n // 50}/f{n}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"line {line} of file {n}\n" for line in range(60)))
    git(path, "init", "--quiet", "--initial-branch=main")
    git(path, "add", "--all")
    git(path, "commit", "--quiet", "--message=Start")
    git(path, "gc", "--quiet")
    return path


class WebSocket:
    """Text frames only."""

    def __init__(self, port: int, token: str, path: str) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=120)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        key = base64.b64encode(os.urandom(16)).decode()
        self.socket.sendall(
            f"GET /api/v1{path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nAuthorization: Bearer {token}\r\n"
            f"Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {key}\r\n\r\n".encode()
        )
        self.reader = self.socket.makefile("rb")
        if b" 101 " not in (status := self.reader.readline()):
            raise RuntimeError(f"{path}: {status!r}")
        while self.reader.readline().strip():
            pass

    def send(self, message: Json) -> None:
        data = (message if isinstance(message, str) else json.dumps(message)).encode()
        # A mask of zeros leaves the payload as it is.
        self.socket.sendall(struct.pack("!BBQI", 0x81, 0xFF, len(data), 0) + data)

    def __iter__(self) -> Iterator[Json]:
        while head := self.reader.read(2):
            kind, length = head[0] & 0x0F, head[1]
            if length > 125:
                length = int.from_bytes(self.reader.read(2 if length == 126 else 8), "big")
            data = self.reader.read(length)
            if kind == 8:
                return
            if kind == 1:
                yield json.loads(data)


class Muster:
    """A home of its own and a cleared environment. Every setting is the default, but no agent CLI is looked for."""

    def __init__(self, binary: Path, root: Path) -> None:
        self.binary, self.root, self.home = binary, root, root / "muster"
        self.home.mkdir(parents=True)
        (root / "home").mkdir()
        (self.home / "config.toml").write_text("[runtimes]\n")
        self.env = {"PATH": os.environ["PATH"], "HOME": str(root / "home"), "MUSTER_HOME": str(self.home)}
        self.processes: list[subprocess.Popen[bytes]] = []
        self.port, self.token = 0, ""

    def spawn(self, *args: str) -> subprocess.Popen[bytes]:
        with open(self.root / "log", "ab") as log:
            self.processes.append(subprocess.Popen([self.binary, *args], env=self.env, stdout=log, stderr=log))
        return self.processes[-1]

    def until(self, is_ready: Callable[[], object]) -> None:
        give_up = time.monotonic() + 60
        while time.monotonic() < give_up:
            with contextlib.suppress(OSError, ValueError):
                if is_ready():
                    return
            time.sleep(0.0005)
        raise RuntimeError("Muster did not become ready:\n" + (self.root / "log").read_text()[-2000:])

    def serve(self, *args: str) -> subprocess.Popen[bytes]:
        def answers() -> object:
            server = json.loads((self.home / "server.json").read_text())
            self.port, self.token = int(server["url"].rsplit(":", 1)[1]), server["token"]
            return self.get("/info")

        process = self.spawn(*args, "--port", "0")
        self.until(answers)
        return process

    def up(self, slots: int = 8) -> subprocess.Popen[bytes]:
        """Returns once the daemon is connected, so that a goal could start."""
        process = self.serve("up", "--no-open", "--slots", str(slots))
        self.until(self.has_daemon)
        return process

    def apart(self, repo: Path, slots: int = 8) -> None:
        self.serve("server")
        self.spawn("daemon", "--slots", str(slots), "--repo", str(repo))
        self.until(self.has_daemon)

    def has_daemon(self) -> bool:
        return any(daemon["connected"] for daemon in self.get("/daemons"))

    def stop(self) -> None:
        while self.processes:
            process = self.processes.pop()
            process.terminate()
            process.wait(60)

    def request(self, method: str, path: str, body: bytes | None = None) -> bytes:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)) as connection:
            headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
            connection.request(method, "/api/v1" + path, body, headers)
            response = connection.getresponse()
            data = response.read()
        if response.status >= 400:
            raise RuntimeError(f"{method} {path}: {data!r}")
        return data

    def get(self, path: str) -> Json:
        return json.loads(self.request("GET", path))

    def post(self, path: str, body: Json) -> Json:
        return json.loads(self.request("POST", path, json.dumps(body).encode()))

    def cli(self, *args: str) -> str:
        return subprocess.run([self.binary, *args], env=self.env, check=True, capture_output=True, text=True).stdout

    def start(self, repo: Path, subtasks: list[Json], goal: str = "Benchmark") -> Json:
        return self.post("/goals", {"repo": str(repo), "auto_approve": True, "plan": {"goal": goal, "subtasks": subtasks}})

    def complete(self, repo: Path, subtasks: list[Json]) -> tuple[float, Json]:
        """Milliseconds from sending the plan to having the finished goal, and that goal."""
        body = json.dumps({"repo": str(repo), "auto_approve": True, "plan": {"subtasks": subtasks}}).encode()
        start = time.perf_counter()
        created = json.loads(self.request("POST", "/goals", body))
        finished = self.request("GET", f"/goals/{created['id']}?wait=true")
        elapsed = (time.perf_counter() - start) * 1000
        goal = json.loads(finished)
        if goal["status"] != "completed" or any(subtask["attempts"] != 1 for subtask in goal["subtasks"]):
            raise RuntimeError(f"the goal is {goal['status']}: {goal['error']}")
        return elapsed, goal


@contextlib.contextmanager
def scratch(binary: Path) -> Iterator[Muster]:
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        muster = Muster(binary, Path(folder).resolve())
        try:
            yield muster
        finally:
            muster.stop()
