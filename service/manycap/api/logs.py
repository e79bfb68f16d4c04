"""Everything that the server logs, as JSON lines on standard error."""

import json
import logging
import os
import sys
import threading
import traceback
from datetime import UTC, datetime

log = logging.getLogger("manycap")


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            line["error"] = type(error).__name__
            # Other errors may quote the values at hand, such as a caption.
            if isinstance(error, OSError | ImportError) or "onnxruntime" in type(error).__module__:
                line["error"] += f": {error}"
            line["traceback"] = "".join(traceback.format_tb(error.__traceback__))
        return json.dumps(line)


def log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)
    for name in ("PIL", "python_multipart"):  # They quote a damaged upload's bytes.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    # The hub's client writes to standard error by itself.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "critical")
    sys.excepthook = lambda _, error, __: log.critical("The server failed.", exc_info=error)
    threading.excepthook = lambda died: log.critical("A thread died.", exc_info=died.exc_value)
