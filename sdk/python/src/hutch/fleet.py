"""Tasks on a fleet. Each call runs hutch fleet, so keys, signing and encryption have one implementation."""

import json
import os
import re
from collections import deque
from collections.abc import Generator, Iterable, Mapping, Sequence
from threading import Thread
from typing import Unpack

from . import api
from .errors import log
from .options import Command, Options, listed, spec_of
from .program import Path, Program, failure


class Fleet:
    """The fleet of the operator's key in home, or in the folder that the hutch command would use. hub and hub_ca are its --hub and --hub-ca."""

    def __init__(self, home: Path | None = None, binary: Path = "hutch", hub: str | None = None, hub_ca: Path | None = None) -> None:
        self._program = Program(binary, home)
        self._flags = [*_flag("hub", hub), *_flag("hub-ca", hub_ca)]

    def dispatch(
        self, command: Command, *, nodes: Sequence[str] = (), labels: Mapping[str, str] | None = None, all: bool = False,
        inputs: Sequence[str] = (), **options: Unpack[Options],
    ) -> list[str]:
        """Starts a command, after any steps, on the best node that matches or on all. It returns the tasks' ids."""
        spec = spec_of(options)
        spec["steps"] = [*spec.get("steps", []), api.Step(run=command if isinstance(command, str) else list(command))]
        flags = [f"--node={name}" for name in listed("nodes", nodes)] + [f"--in={path}" for path in listed("inputs", inputs)]
        flags += [f"--label={key}={value}" for key, value in (labels or {}).items()]
        # It is read as YAML, which has no escaped surrogates, but needs these characters escaped.
        task_file = re.sub("[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(spec, ensure_ascii=False))
        ran = self._program.run(self._args("run", "--detach", f"--all={all}", *flags, "-"), task_file)
        ids = ran.stdout.split()
        if ran.returncode != 0:
            raise failure(ran.stderr + "".join(f"task {started} was dispatched\n" for started in ids), ran.returncode)
        _relay(ran.stderr.splitlines())
        return ids

    def wait(self, task: str, *, out: Path | None = None, timeout: float | None = None) -> api.Task:
        """Returns a task once it has ended, however that was. out is a folder for its /out."""
        ran = self._program.run(self._args("wait", "--json", *_flag("out", out), "--", task), timeout=timeout)
        ended: api.Task | None = json.loads(ran.stdout) if ran.stdout else None
        if ended is None or ended["exit_code"] != ran.returncode:  # the command exits as the task did, unless it fails itself
            raise failure(ran.stderr, ran.returncode)
        return ended

    def cancel(self, task: str) -> None:
        """Ends a task, and withdraws its proposals."""
        ran = self._program.run(self._args("cancel", "--", task))
        if ran.returncode != 0:
            raise failure(ran.stderr, ran.returncode)
        _relay(ran.stderr.splitlines())

    def events(
        self, *, after: str | None = None, kinds: Sequence[str] = (), node: str | None = None, follow: bool = True,
    ) -> Generator[api.NodeEvent, None, None]:
        """Yields the events after a cursor, or from the oldest. With follow it waits for more, and outlasts restarts of the hub."""
        flags = [*_flag("after", after), *_flag("node", node), *(f"--kind={kind}" for kind in listed("kinds", kinds))]
        with self._program.start(self._args("events", "--json", f"--follow={follow}", *flags)) as process:
            assert process.stdout and process.stderr
            said: deque[str] = deque(maxlen=1)
            relay = Thread(target=_relay, args=(process.stderr, said), daemon=True)
            relay.start()
            try:
                for line in process.stdout:
                    yield json.loads(line)
                process.wait()
            finally:
                process.kill()
                relay.join()
        if process.returncode != 0:
            raise failure("".join(said), process.returncode)

    def _args(self, verb: str, *rest: str) -> list[str]:
        return ["fleet", verb, *self._flags, *rest]


def _flag(name: str, value: Path | None) -> list[str]:
    return [] if value is None else [f"--{name}={os.fspath(value)}"]


def _relay(lines: Iterable[str], keep: deque[str] | None = None) -> None:
    """Logs what the command says, such as that a node or the hub is away."""
    for line in lines:
        log.warning("%s", line.rstrip())
        if keep is not None:
            keep.append(line)
