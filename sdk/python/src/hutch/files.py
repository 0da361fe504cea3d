"""Single files in a sandbox."""

from .node import Node


class Files:
    """A relative path starts from /task. Links are followed."""

    def __init__(self, node: Node, task: str) -> None:
        self._node = node
        self._task = task

    def read(self, path: str) -> bytes:
        """A file that is missing gives a HutchError with the status 404."""
        return self._node.read("GET /v1/tasks/{task}/file?path={path}", task=self._task, path=path)

    def read_text(self, path: str) -> str:
        return self.read(path).decode()

    def write(self, path: str, content: str | bytes, mode: int = 0o644) -> None:
        """Makes the folders above the file too. One that exists keeps its owner and mode, but becomes executable if mode is."""
        data = content.encode() if isinstance(content, str) else bytes(memoryview(content))
        self._node.call("PUT /v1/tasks/{task}/file?path={path}&mode={mode}", data, task=self._task, path=path, mode=f"{mode:o}")
