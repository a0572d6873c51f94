"""Compiles the two programs in compile/ at -O2, and prints the ratio of their CPU times.

Usage: compile_time.py BUILD_FOLDER FRONTEND_INCLUDE_FOLDER. scripts/bench runs it.
"""

import json
import os
import resource
import shlex
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

ROUNDS = 2


def compiler(build: Path) -> list[str]:
    """The build's compiler and include folders."""
    commands = json.loads((build / "compile_commands.json").read_text())
    program, *flags = shlex.split(next(c for c in commands if "benchmarks" in c["file"])["command"])
    system = [f"-isystem{path}" for flag, path in pairwise(flags) if flag == "-isystem"]
    return [program, *(flag for flag in flags if flag.startswith("-I")), *system]


def seconds(command: list[str]) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    subprocess.run(command, check=True)
    return used() - before


def main(build: Path, frontend: Path) -> None:
    command = [*compiler(build), f"-isystem{frontend}", "-std=c++17", "-O2", "-c", "-o", os.devnull]
    times: dict[str, list[float]] = {"safednn": [], "frontend": []}
    print("compile_time")
    for _ in range(ROUNDS):
        for name, taken in times.items():
            taken.append(
                seconds([*command, str(Path(__file__).parent / "compile" / f"{name}.cpp")])
            )
            print(f"  {name:<10}{taken[-1]:6.1f} s", flush=True)
    print(f"ratio compile_vs_frontend {min(times['frontend']) / min(times['safednn']):.3f}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
