"""Runs a Python program that a model wrote, under bubblewrap. There is no other way to run one."""

import importlib.util
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

from rft.errors import UserError
from rft.reward.code.limits import Limits
from rft.reward.code.seccomp import one_process_filter

Ending = Literal["ok", "timeout", "error"]

# The limit is on CPU time, which a busy machine does not stretch. The clock ends a program that waits.
CLOCK_FACTOR = 5
SYSTEM_PATHS = ("/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache")
PYTHON_HOME = Path(sys.base_prefix).resolve()
PYTHON = PYTHON_HOME / "bin" / f"python3.{sys.version_info.minor}"
ENVIRONMENT = {
    "PATH": "/usr/bin:/bin",
    "HOME": "/scratch",
    "TMPDIR": "/scratch",
    "PYTHONPATH": "/packages",
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "PYTHONINTMAXSTRDIGITS": "0",
    "OPENBLAS_NUM_THREADS": "1",
}


class Sandbox:
    def __init__(self, limits: Limits) -> None:
        """Refuses to exist where it cannot isolate a program."""
        self.limits = limits
        refusal = "generated code runs only in a sandbox, which needs Linux and bubblewrap 0.8 or later"
        bwrap = shutil.which("bwrap")
        if bwrap is None:
            raise UserError(f"{refusal}, and there is no bwrap on PATH. On Debian: apt install bubblewrap")
        self._bwrap, self._filter = bwrap, one_process_filter()
        with _file() as errors:
            if self.run("print(input())", "ready", errors) != ("ok", "ready\n"):
                errors.seek(0)
                cause = errors.read().decode(errors="replace").strip()
                raise UserError(
                    f"{refusal}. It cannot start Python here: {cause}\n"
                    "Check that user namespaces are allowed, and that the sandbox's limits are not too low."
                )

    def run(self, program: str, given: str, errors: IO[bytes] | None = None) -> tuple[Ending, str]:
        """How the program ended, and what it printed. Passing the limit on memory or output is an error."""
        with (
            _file(program.encode()) as source,
            _file(given.encode(errors="replace")) as stdin,
            _file(self._filter) as rules,
            _file() as stdout,
        ):
            try:
                status = subprocess.run(
                    self._command(source.fileno(), rules.fileno()),
                    stdin=stdin,
                    stdout=stdout,
                    stderr=errors or subprocess.DEVNULL,
                    pass_fds=(source.fileno(), rules.fileno()),
                    env=ENVIRONMENT,
                    timeout=CLOCK_FACTOR * self.limits.seconds,
                    # Or a Ctrl-C or a scheduler's signal would be recorded as the program's failure.
                    start_new_session=True,
                ).returncode
            except subprocess.TimeoutExpired:
                return "timeout", ""
            if status:
                return "timeout" if status == 128 + signal.SIGKILL else "error", ""
            stdout.seek(0)
            return "ok", stdout.read().decode(errors="replace")

    def _command(self, source: int, rules: int) -> list[str]:
        limits, output_bytes = self.limits, self.limits.output_mb << 20
        return [
            self._bwrap,
            *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
            *("--die-with-parent", "--new-session", "--seccomp", str(rules)),
            *(word for outside, inside in _visible() for word in ("--ro-bind-try", outside, inside)),
            *("--ro-bind-data", str(source), "/program.py", "--dev", "/dev"),
            *("--size", str(output_bytes), "--tmpfs", "/scratch", "--chdir", "/scratch"),
            *("--remount-ro", "/dev", "--remount-ro", "/"),
            *(
                "prlimit",
                f"--cpu={limits.seconds}",
                f"--as={limits.memory_mb << 20}",
                f"--fsize={output_bytes}",
            ),
            *("--core=0", "--nofile=64", str(PYTHON), "-S", "-P", "/program.py"),
        ]


def _visible() -> Iterator[tuple[str, str]]:
    """What a program can read, and where: the system, this Python, and NumPy, which contests provide."""
    for path in (*SYSTEM_PATHS, str(PYTHON_HOME)):
        yield path, path
    numpy = importlib.util.find_spec("numpy")
    if numpy and numpy.origin:
        for name in ("numpy", "numpy.libs"):
            yield str(Path(numpy.origin).parent.with_name(name)), f"/packages/{name}"


@contextmanager
def _file(content: bytes = b"") -> Iterator[IO[bytes]]:
    """It has no name, so not even a kill leaves it behind."""
    with tempfile.TemporaryFile() as file:
        file.write(content)
        file.flush()
        file.seek(0)
        yield file
