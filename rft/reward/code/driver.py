"""Runs inside the sandbox, on one test. It is passed in as text, and imports nothing of this package."""

import contextlib
import json
import os
import site
import sys
import types

# What LiveCodeBench lets a program use without importing it. A later module's names win.
OPENED = (
    "string re datetime collections heapq bisect copy math random statistics itertools functools operator "
    "io sys json builtins typing"
)
RECURSION_LIMIT = 50_000


def run(program: str, function: str | None) -> None:
    """Runs a script, or calls `function` with a JSON argument a line and prints its result."""
    name = "solution" if function else "__main__"
    module = sys.modules[name] = types.ModuleType(name)
    modules = OPENED.split()
    exec("".join(f"from {opened} import *\n" for opened in modules), vars(module))
    exec(f"import {', '.join(modules)}", vars(module))
    site.setquit()
    sys.setrecursionlimit(RECURSION_LIMIT)
    if function is None:
        with contextlib.suppress(SystemExit):
            exec(program, vars(module))
        return
    arguments = [json.loads(line) for line in sys.stdin if line.strip()]
    with os.fdopen(os.dup(1), "w") as result:
        os.dup2(2, 1)  # what the function prints is not its result
        exec(program, vars(module))
        owner = module.Solution() if hasattr(module, "Solution") else module
        json.dump(getattr(owner, function)(*arguments), result, default=lambda array: array.tolist())
