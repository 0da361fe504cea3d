"""Sandboxes on a hutch node, and tasks on a fleet. docs/guides/sdks.md is the manual."""

from . import api
from .errors import HutchError
from .files import Files
from .fleet import Fleet
from .node import Node
from .options import Command, Options
from .output import Exit, Output, Result, Waiting
from .sandbox import Sandbox

__all__ = ["Command", "Exit", "Files", "Fleet", "HutchError", "Node", "Options", "Output", "Result", "Sandbox", "Waiting", "api"]
