"""Logs: one line for each event on standard error, as JSON unless that is a terminal."""

import json
import logging
import sys
from contextlib import suppress

import msgspec
import structlog
from structlog import processors
from structlog.typing import EventDict, Processor

_encode = msgspec.json.Encoder(enc_hook=repr).encode


class _Logger(structlog.WriteLogger):
    """Drops a line that cannot be written, as on a full disk, so that logging never fails the work."""

    def msg(self, message: str) -> None:
        with suppress(OSError):
            super().msg(message)

    debug = info = warning = error = critical = exception = msg


def configure(level: str, style: str = "auto") -> None:
    """Set up logging. Tracebacks leave out local variables, which could hold secrets."""
    as_text = style == "text" or (style == "auto" and sys.stderr.isatty())
    render: Processor = _as_json
    if as_text:
        render = structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
        )
    enrich: list[Processor] = [
        processors.add_log_level,
        processors.TimeStamper("iso", utc=True),
        processors.format_exc_info,
    ]
    logger = _Logger(sys.stderr)
    structlog.configure(
        processors=[*enrich, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: logger,
    )
    # Libraries log only warnings and errors. At lower levels they log URLs, which may hold a secret.
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=enrich))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)


def _as_json(_logger: object, _level: str, line: EventDict) -> str:
    try:
        return _encode(line).decode()
    except UnicodeEncodeError:  # a lone surrogate
        return json.dumps(line, default=repr)
