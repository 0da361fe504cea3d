"""Prints a sandbox's id, and then the output of each line of standard input as a command in it."""

import sys

import hutch

with hutch.Sandbox() as box:
    print(box.id, flush=True)
    for command in sys.stdin:
        print(box.run(command).stdout, end="", flush=True)
