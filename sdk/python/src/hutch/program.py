"""Runs the hutch command, which knows where the node is and holds an operator's key."""

import os
import subprocess
from dataclasses import dataclass

from .errors import HutchError

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Program:
    binary: Path
    home: Path | None

    def start(self, args: list[str]) -> subprocess.Popen[str]:
        env = None if self.home is None else {**os.environ, "HUTCH_HOME": os.fspath(self.home)}
        pipe = subprocess.PIPE
        try:
            return subprocess.Popen([self.binary, *args], stdin=pipe, stdout=pipe, stderr=pipe, env=env, encoding="utf-8")
        except OSError as error:
            raise HutchError(f"run {self.binary}: {error.strerror} (put hutch on PATH, or give its path as binary)") from error

    def run(self, args: list[str], stdin: str = "", timeout: float | None = None) -> subprocess.CompletedProcess[str]:
        with self.start(args) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout)
            except subprocess.TimeoutExpired as error:
                raise HutchError(f"hutch {' '.join(args)} did not finish in {timeout} s") from error
            finally:
                process.kill()
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)


def failure(stderr: str, code: int) -> HutchError:
    return HutchError(stderr.strip().removeprefix("hutch: ") or f"hutch ended with exit code {code}")
