"""Compiles the two programs in compile/, and prints their CPU times and the ratio at -O2.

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

HERE = Path(__file__).parent
SEPARATE = "-DSAFEDNN_SEPARATE_COMPILATION"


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
    command = [*compiler(build), f"-isystem{frontend}", "-std=c++17", "-c", "-o", os.devnull]

    def least(name: str, rounds: int, source: Path, *flags: str) -> float:
        taken = min(seconds([*command, *flags, str(source)]) for _ in range(rounds))
        print(f"  {name:<28}{taken:6.1f} s", flush=True)
        return taken

    print("compile_time")
    program = HERE / "compile" / "safednn.cpp"
    least("safednn::compiled, -O0", 3, program, SEPARATE, "-O0")
    ours = least("safednn::compiled, -O2", 3, program, SEPARATE, "-O2")
    for level in "-O0", "-O2":
        least(
            f"the library, once, {level}", 1, build / "safednn_implementation.cpp", SEPARATE, level
        )
    least("header-only, -O2", 2, program, "-O2")
    theirs = least(
        "cudnn-frontend, -O2",
        2,
        HERE / "compile" / "frontend.cpp",
        "-DCUDNN_FRONTEND_SKIP_JSON_LIB",
        "-O2",
    )
    print(f"ratio compile_vs_frontend {theirs / ours:.3f}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
