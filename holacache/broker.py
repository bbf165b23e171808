"""Kombu's filesystem transport, made safe for a reader in another thread or process."""

import os
import time
import uuid
from pathlib import Path
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps

# A choice: how often an idle worker looks in the queue's folder.
_POLLING_SECONDS = 0.1


class Channel(filesystem.Channel):
    """Writes a message under another name, then renames it, so that a reader sees all of it or none."""

    def _put(self, queue: str, payload: Any, **kwargs: Any) -> None:  # type: ignore[override]
        # Kombu writes in place, so its reader can take a file that is still empty, and the worker then stops.
        name = f"{time.time_ns()}_{uuid.uuid4()}.{queue}"
        draft = Path(self.data_folder_out, f"{name}.draft")
        draft.write_text(dumps(payload))
        draft.rename(Path(self.data_folder_out, f"{name}.msg"))


class Transport(filesystem.Transport):
    Channel = Channel


def transport_options(folder: Path) -> dict[str, Any]:
    """Celery's options for a queue in `folder`, which is created if it is missing."""
    folder.mkdir(exist_ok=True)
    path = os.fspath(folder)
    return {
        "data_folder_in": path,
        "data_folder_out": path,
        "control_folder": path,
        "polling_interval": _POLLING_SECONDS,
    }
