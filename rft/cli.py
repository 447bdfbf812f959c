"""The `rft` command."""

import argparse
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

from rft.errors import UserError
from rft.files import NO_ROOM

COMMANDS = {
    "demo": "train GRPO, MaxRL and track on a toy task, and draw them",
    "train": "train a model; run it again to resume",
    "why": "say which sources and tokens moved a run's entropy",
    "eval": "evaluate a model or a run on benchmarks",
    "export": "write a run's or a checkpoint's model for from_pretrained",
    "grade": "grade a file of completions",
    "data": "summarise, dump or compare sets of problems",
    "select": "hold problems out of a set, and filter it by a model's pass rate",
    "methods": "list the methods, their options and their sources",
    "check": "try every path that a run would take on this machine, and time a step",
    "sweep": "run a grid of configs, on Slurm or on this machine",
    "status": "show the state of each run in a folder",
}


class _Stderr(logging.Handler):
    """Looks `sys.stderr` up at each message, so that a live progress bar can redirect it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def _use_utf8() -> None:
    """An ASCII locale would spoil arguments, file names and output. Python's UTF-8 mode is set only at its start."""
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _use_utf8()
    parser = argparse.ArgumentParser(prog="rft", description="RL fine-tuning that explains and controls entropy.")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of those below; each takes --help")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help=argparse.SUPPRESS).required = False
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "commands:\n" + "\n".join(f"  {name:9}{summary}" for name, summary in COMMANDS.items())
    parser.epilog += "\n\nFor tables, figures and reports: python -m analysis --help"
    chosen = parser.parse_args(argv)

    command = importlib.import_module(f"rft.commands.{chosen.command}")
    command_parser = argparse.ArgumentParser(prog=f"rft {chosen.command}", description=COMMANDS[chosen.command])
    command.add_arguments(command_parser)
    arguments = command_parser.parse_intermixed_args(chosen.arguments)

    logger, handler = logging.getLogger("rft"), _Stderr()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        return command.run(arguments) or 0
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader, such as `head`, has gone. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        print(f"error: {error}. Make room, and run the same command again", file=sys.stderr)
        return 2
    finally:
        logger.removeHandler(handler)
