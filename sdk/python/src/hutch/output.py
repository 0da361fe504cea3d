"""What a command reports."""

from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from . import api
from .errors import HutchError, log

MAX_OUTPUT = 16 << 20


@dataclass(frozen=True)
class Output:
    """A piece of what a command has printed. It may end within a line or a character."""

    stream: str  # stdout or stderr
    data: bytes


@dataclass(frozen=True)
class Waiting:
    """A write that holds the command up until a person decides."""

    proposal: api.Proposal


@dataclass(frozen=True)
class Exit:
    """The last report of a command."""

    code: int
    reason: str  # what the code alone does not tell, such as a timeout


@dataclass(frozen=True)
class Result:
    """A command that has ended. Bytes that are not UTF-8 are replaced."""

    exit_code: int
    stdout: str
    stderr: str
    reason: str


def reports(events: Iterable[api.Event]) -> Iterator[Output | Waiting | Exit]:
    reason, asked = "", set()
    for event in events:
        if "exit_code" in event:
            yield Exit(event["exit_code"], reason)
            return
        if event.get("stream") == "hutch":
            reason = b64decode(event["data"]).decode(errors="replace")
        elif "data" in event:
            yield Output(event["stream"], b64decode(event["data"]))
        elif (proposal := event.get("proposal")) and asks(proposal) and (key := (proposal["id"], proposal["revision"])) not in asked:
            asked.add(key)  # each vote is an event too
            yield Waiting(proposal)
    raise HutchError("the node went away before the command ended")


def gather(reported: Iterable[Output | Waiting | Exit], on_proposal: Callable[[api.Proposal], object]) -> Result:
    printed = {"stdout": bytearray(), "stderr": bytearray()}
    for report in reported:
        if isinstance(report, Exit):
            break
        if isinstance(report, Waiting):
            on_proposal(report.proposal)
            continue
        printed[report.stream] += report.data
        if len(printed[report.stream]) > MAX_OUTPUT:
            raise HutchError(f"the command was killed for printing over {MAX_OUTPUT >> 20}MiB (use stream, or send its output to a file)")
    assert isinstance(report, Exit)  # or else reports has raised
    return Result(report.code, printed["stdout"].decode(errors="replace"), printed["stderr"].decode(errors="replace"), report.reason)


def asks(proposal: api.Proposal) -> bool:
    return proposal["state"] in ("pending", "stale")


def announce(proposal: api.Proposal) -> None:
    log.warning("hutch: proposal %(id)s waits (hutch proposals %(id)s; hutch approve %(id)s; hutch deny %(id)s)", proposal)
