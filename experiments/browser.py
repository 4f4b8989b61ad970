"""Opens a local page in headless Chromium, controlled over the DevTools pipe."""

import base64
import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]


class Tab:
    """A tab, which records its page's requests and log messages."""

    def __init__(self, commands: IO[bytes], replies: IO[bytes]) -> None:
        self._commands, self._replies, self._buffer = commands, replies, b""
        self._session: dict[str, str] = {}
        self._events: list[dict[str, Any]] = []
        target = self.send_command("Target.createTarget", url="about:blank")
        self._session = self.send_command("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Network", "Log"):
            self.send_command(f"{domain}.enable")

    @property
    def requests(self) -> list[str]:
        return [event["request"]["url"] for event in self._get_events("Network.requestWillBeSent")]

    @property
    def log_messages(self) -> list[str]:
        return [event["entry"]["text"] for event in self._get_events("Log.entryAdded")]

    def open_page(self, path: Path, width: int) -> None:
        metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.send_command("Emulation.setDeviceMetricsOverride", **metrics)
        self._events.clear()
        self.send_command("Page.navigate", url=path.resolve().as_uri())
        while not self._get_events("Page.loadEventFired"):
            self._receive_message()

    def evaluate(self, expression: str) -> Any:
        reply = self.send_command("Runtime.evaluate", expression=expression, returnByValue=True)
        return reply["result"]["value"]

    def take_screenshot(self) -> bytes:
        """Return the whole page as a PNG."""
        page = self.send_command("Page.getLayoutMetrics")["cssContentSize"] | {"scale": 1}
        reply = self.send_command("Page.captureScreenshot", clip=page, captureBeyondViewport=True)
        return base64.b64decode(reply["data"])

    def send_command(self, method: str, **params: Any) -> Any:
        message = {"id": 1, "method": method, "params": params} | self._session
        self._commands.write(json.dumps(message).encode() + b"\0")
        while "id" not in (reply := self._receive_message()):
            pass
        if "error" in reply:
            raise RuntimeError(f"{method} failed: {reply['error']}")
        return reply["result"]

    def _get_events(self, method: str) -> list[Any]:
        return [event["params"] for event in self._events if event.get("method") == method]

    def _receive_message(self) -> Any:
        while b"\0" not in self._buffer:
            if not (chunk := self._replies.read(1 << 20)):
                raise RuntimeError("Chromium closed the DevTools pipe.")
            self._buffer += chunk
        message, self._buffer = self._buffer.split(b"\0", 1)
        self._events.append(json.loads(message))
        return self._events[-1]


@contextlib.contextmanager
def open_browser() -> Iterator[Tab]:
    if CHROMIUM is None:
        raise RuntimeError("chromium was not found on the PATH.")
    root_flags = ["--no-sandbox"] if os.geteuid() == 0 else []  # required when running as root
    # Chromium reads commands from descriptor 3, and replies on 4.
    shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile_directory:
        command = [
            *shell,
            CHROMIUM,
            *CHROMIUM_FLAGS,
            *root_flags,
            f"--user-data-dir={profile_directory}",
        ]
        with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdin
            assert process.stdout
            try:
                yield Tab(process.stdin, process.stdout)
            finally:
                process.terminate()
