"""The node's HTTP API, on its Unix socket."""

import json
import os
import socket
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any
from urllib.parse import quote

from . import api
from .errors import HutchError
from .program import Path, Program, failure


class Node:
    """The node that the hutch command would use, or the one in the folder home. A call that finds none starts it, and is never sent twice.

    timeout is how many seconds the node may stay silent, except while a command runs or a sandbox is set up.
    """

    def __init__(self, home: Path | None = None, binary: Path = "hutch", timeout: float = 600) -> None:
        self._program = Program(binary, home)
        self._timeout = timeout
        self._folder: str | None = None

    def proposals(self) -> list[api.Proposal]:
        """The writes that wait for a person, or to be sent."""
        waiting: list[api.Proposal] = self.call("GET /v1/proposals")
        return waiting

    def approve(self, proposal: api.Proposal) -> api.Proposal:
        """Votes for a proposal as it was read. The node refuses if it has changed since."""
        return self._decide(proposal, "approve", "")

    def deny(self, proposal: api.Proposal, reason: str = "") -> api.Proposal:
        """Refuses a proposal. Its task is told the reason."""
        return self._decide(proposal, "deny", reason)

    def _decide(self, seen: api.Proposal, verdict: str, reason: str) -> api.Proposal:
        decision = api.Decision(
            node=seen["node"], proposal=seen["id"], revision=seen["revision"], digest=seen["digest"], preview_hash=seen["preview_hash"],
            verdict=verdict, reason=reason,
        )
        decided: api.Proposal = self.call("POST /v1/decisions", decision)
        return decided

    def call(self, route: str, body: object = None, /, **values: str) -> Any:
        """Calls any route that answers in JSON. route is its method and path, and values fill the braces in that."""
        return json.loads(self.read(route, body, **values))

    def read(self, route: str, body: object = None, /, **values: str) -> bytes:
        """Is call for an answer in any form. A body of bytes is sent as it is."""
        with self._open(route, body, values, self._timeout) as answer, _talking():
            return answer.read()

    def _events(self, route: str, body: object, values: dict[str, str], patient: bool = False) -> Generator[api.Event, None, None]:
        with self._open(route, body, values, None if patient else self._timeout) as answer, _talking():
            for line in answer:
                event: api.Event = json.loads(line)
                if "error" in event:
                    raise HutchError(event["error"])
                yield event

    def _open(self, route: str, body: object, values: dict[str, str], timeout: float | None) -> HTTPResponse:
        method, path = route.format_map({name: quote(value, safe="") for name, value in values.items()}).split(" ", 1)
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection = HTTPConnection("hutch")
        with _talking(), self._connect() as sock:  # the answer keeps the socket open until it is closed too
            connection.sock = sock
            sock.settimeout(timeout)
            with suppress(ConnectionError):  # a node that refuses a large body says why before it has read it all
                connection.request(method, path, content, {"Connection": "close"})
            answer = connection.getresponse()
            if answer.status < 400:
                return answer
            with answer:
                if answer.getheader("Content-Type") != "application/json":
                    raise HutchError(f"the node does not know {route} (is it an older hutch? hutch stop ends it)", answer.status)
                refusal: api.Error = json.load(answer)
        raise HutchError(refusal["error"], answer.status, refusal.get("code"))

    def _connect(self) -> socket.socket:
        if self._folder is not None:
            with suppress(FileNotFoundError, ConnectionRefusedError):
                return _dial(self._folder, self._timeout)
        status = self._program.run(["status", "--json"], timeout=self._timeout)  # this starts the node
        if status.returncode != 0:
            raise failure(status.stderr, status.returncode)
        self._folder = folder = json.loads(status.stdout)["home"]
        return _dial(folder, self._timeout)


def _dial(folder: str, timeout: float) -> socket.socket:
    fd = os.open(folder, os.O_PATH)  # a socket's address holds only 108 bytes
    sock = socket.socket(socket.AF_UNIX)
    try:
        sock.settimeout(timeout)
        sock.connect(f"/proc/self/fd/{fd}/hutch.sock")
    except OSError:
        sock.close()
        raise
    finally:
        os.close(fd)
    return sock


@contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        raise HutchError("the node has been silent for too long (see hutch ps, or give the Node a longer timeout)") from error
    except (OSError, HTTPException, json.JSONDecodeError) as error:
        raise HutchError(f"the node went away, or cut its answer off: {error}") from error
