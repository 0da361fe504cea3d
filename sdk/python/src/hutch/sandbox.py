"""A VM that takes commands."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing, suppress
from http.client import HTTPResponse
from typing import Self, Unpack

from . import api
from .errors import HutchError, log
from .files import Files
from .node import Node
from .options import Command, Options, duration, spec_of
from .output import Exit, Output, Result, Waiting, announce, asks, gather, reports


class Sandbox:
    """Starts a VM, and returns once it takes commands. Its steps, if it has any, set it up.

    Closing it makes it succeed, as does the end of a with block. An exception from that block cancels it, and so does the end of this process.
    """

    id: str
    node: Node
    files: Files
    task: api.Task  # as it was when it last became ready, or ended

    def __init__(self, *, node: Node | None = None, **options: Unpack[Options]) -> None:
        spec = spec_of(options)
        spec["sandbox"] = True
        node = node or Node()
        self._adopt(node, node.call("POST /v1/tasks", {"spec": spec}))

    def _adopt(self, node: Node, task: api.Task) -> None:
        self.id, self.node, self.files, self.task = task["id"], node, Files(node, task["id"]), task
        self._tether: HTTPResponse | None = None
        try:
            self._tether = node._open("POST /v1/tasks/{task}/tether", None, {"task": self.id}, node._timeout)
            self._await_ready()
        except BaseException:
            self._abandon()
            raise

    def _await_ready(self) -> None:
        with closing(self.node._events("GET /v1/tasks/{task}/events?follow=1", None, {"task": self.id}, patient=True)) as events:
            for event in events:
                if "proposal" in event and asks(event["proposal"]):
                    announce(event["proposal"])
                if "task" in event:
                    self.task = event["task"]
                    if self.task.get("ready"):
                        return
                    if self.task.get("reason", "").startswith("waits"):
                        log.warning("hutch: sandbox %s %s", self.id, self.task["reason"])
        raise self._failure()

    def _failure(self) -> HutchError:
        if (code := self.task["exit_code"]) is None:
            return HutchError(f"the node went away before sandbox {self.id} was ready")
        return HutchError(f"sandbox {self.id} has ended with exit code {code}: {self.task.get('reason', f'a step failed (see hutch logs {self.id})')}")

    def run(
        self, command: Command, *, cwd: str = "/task", env: Mapping[str, str] | None = None, timeout: float | None = None,
        on_proposal: Callable[[api.Proposal], object] = announce,
    ) -> Result:
        """Runs a command to its end. After timeout seconds it is killed, with exit code 124. on_proposal gets each write that waits for a person."""
        with closing(self.stream(command, cwd=cwd, env=env, timeout=timeout)) as reported:
            return gather(reported, on_proposal)

    def stream(
        self, command: Command, *, cwd: str = "/task", env: Mapping[str, str] | None = None, timeout: float | None = None,
    ) -> Generator[Output | Waiting | Exit, None, None]:
        """Runs a command while it is iterated over. Closing the generator kills the command."""
        request = api.Exec(args=["/bin/sh", "-c", command] if isinstance(command, str) else list(command), cwd=cwd, env=dict(env or {}))
        if timeout is not None:
            request["timeout"] = duration(timeout)
        with closing(self.node._events("POST /v1/tasks/{task}/exec", request, {"task": self.id}, patient=True)) as events:
            yield from reports(events)

    def checkpoint(self, name: str) -> None:
        """Saves files, memory and background processes."""
        self.node.call("POST /v1/tasks/{task}/checkpoints?name={name}", task=self.id, name=name)

    def checkpoints(self) -> list[api.Checkpoint]:
        taken: list[api.Checkpoint] = self.node.call("GET /v1/tasks/{task}/checkpoints", task=self.id)
        return taken

    def rewind(self, checkpoint: str) -> list[api.EarlierWrite]:
        """Goes back to a checkpoint, and returns the writes since then, which stay done."""
        if self.node.call("GET /v1/tasks/{task}", task=self.id)["exit_code"] is not None:  # it would come back with no tether
            raise HutchError(f"sandbox {self.id} has ended (fork it instead)")
        restored: api.Restored = self.node.call("POST /v1/tasks/{task}/rewind", api.Restore(checkpoint=checkpoint), task=self.id)
        self._await_ready()
        return restored["sent"] or []

    def fork(self, checkpoint: str | None = None) -> Self:
        """Starts another sandbox from a checkpoint, or from a new one named fork. Close that one too."""
        if checkpoint is None:
            checkpoint = "fork"
            self.checkpoint(checkpoint)
        restored: api.Restored = self.node.call("POST /v1/tasks/{task}/fork", api.Restore(checkpoint=checkpoint), task=self.id)
        fork = object.__new__(type(self))
        fork._adopt(self.node, restored["task"])
        return fork

    def proposals(self) -> list[api.Proposal]:
        """All the writes that it has proposed, without their previews."""
        made: list[api.Proposal] = self.node.call("GET /v1/tasks/{task}/proposals", task=self.id)
        return made

    def close(self) -> api.Task:
        """Ends it as succeeded, and leaves its proposals to be decided. It raises if the sandbox has failed, as by its timeout."""
        if self._tether is not None:
            self._end("POST /v1/tasks/{task}/close")
            if self.task["state"] != "succeeded":
                raise self._failure()
        return self.task

    def cancel(self) -> api.Task:
        """Ends it as cancelled, and withdraws its proposals."""
        self._end("POST /v1/tasks/{task}/cancel")
        return self.task

    def _abandon(self) -> None:
        with suppress(HutchError):  # another error is on its way to the caller, and dropping the tether ends the sandbox too
            self._end("POST /v1/tasks/{task}/end")

    def _end(self, route: str) -> None:
        try:
            self.task = self.node.call(route, task=self.id)
        finally:
            if self._tether is not None:
                self._tether.close()
            self._tether = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is None or isinstance(error, SystemExit) and error.code in (None, 0):
            self.close()
        else:
            self._abandon()
