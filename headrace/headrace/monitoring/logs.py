"""One JSON object for each line of a role's log."""

import json
import logging
import sys
from datetime import UTC, datetime

from headrace.monitoring.config import MonitoringConfig


class JsonLines(logging.Formatter):
    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "role": self._role,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def set_up_logs(role: str, config: MonitoringConfig) -> None:
    handler = logging.StreamHandler()
    if config.log_format == "text" or (config.log_format is None and sys.stderr.isatty()):
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    else:
        handler.setFormatter(JsonLines(role))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("headrace").setLevel(config.log_level)
    if config.log_level != "DEBUG":  # ten lines a second while a broker is away
        logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
