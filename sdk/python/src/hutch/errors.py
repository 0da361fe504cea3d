"""How the SDK tells of trouble."""

import logging

log = logging.getLogger("hutch")


class HutchError(Exception):
    """Something that hutch refused or could not finish. A command's own exit code is never one."""

    def __init__(self, message: str, status: int | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status  # of the node's refusal, such as 404
        self.code = code  # such as no_image
