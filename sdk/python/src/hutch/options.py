"""Turns a caller's keywords into a task's description."""

import math
from collections.abc import Sequence
from typing import TypedDict, cast

from . import api

# A string is run by /bin/sh -c, and a list without a shell.
Command = str | Sequence[str]


class Options(TypedDict, total=False):
    """The keys of a task file, with timeout in seconds. read, write and deny each add lines to grants."""

    name: str
    image: str
    cpus: int
    memory: str
    disk: str
    timeout: float
    priority: str
    energy: str
    env: dict[str, str]
    user: str
    use: list[str]
    grants: list[api.Grant]
    read: list[str]
    write: list[str]
    deny: list[str]
    steps: list[api.Step]
    checkpoints: bool


def spec_of(options: Options) -> api.Spec:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unknown option {min(unknown)} (use {', '.join(Options.__annotations__)})")
    rest = options.copy()
    grants = [
        *rest.pop("grants", []),
        *(api.Grant(read=line) for line in listed("read", rest.pop("read", []))),
        *(api.Grant(write=line) for line in listed("write", rest.pop("write", []))),
        *(api.Grant(deny=line) for line in listed("deny", rest.pop("deny", []))),
    ]
    timeout = rest.pop("timeout", None)
    spec = cast(api.Spec, rest)
    spec["grants"] = grants
    if timeout is not None:
        spec["timeout"] = duration(timeout)
    return spec


def listed(name: str, values: Sequence[str]) -> Sequence[str]:
    """Refuses one string, which would pass for a list of its letters."""
    if isinstance(values, str):
        raise TypeError(f"{name} takes a list, as in {name}=[{values!r}]")
    return values


def duration(seconds: float) -> str:
    if not 0 < seconds < math.inf:
        raise ValueError(f"timeout is {seconds} (give more than 0 seconds)")
    return f"{math.ceil(seconds * 1000)}ms"
