"""Compiles every C++ block of README.md and docs/, and reports errors at the page's own lines.

A block with an #include is a file, and is compiled as it is. Any other is a fragment: the body of a
function in `namespace manual::<page>_md::in_<heading>`. It takes the names that it does not declare
from that namespace or the page's, both in context/<page>.hpp, or else from context.hpp.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# Any other label is refused, so that no C++ goes unchecked as "c++" or with no label.
OTHER_LANGUAGES = ("cmake", "console", "csv", "json", "make", "python", "sh", "text")
UMBRELLA = "#include <safednn/safednn.hpp>"
FLAGS = ("-fsyntax-only", "-Wno-unused-variable", "-Wno-unused-but-set-variable")
FENCE = re.compile(r"(?P<margin>[\s>]*)(?P<marks>`{3,}|~{3,})(?P<label>[^`]*)")


@dataclass(frozen=True)
class Block:
    page: Path
    heading: str
    line: int
    code: str

    def is_file(self) -> bool:
        return re.search(r"^\s*#\s*include\b", self.code, re.MULTILINE) is not None

    def located(self) -> str:
        return f'#line {self.line} "{self.page}"\n{self.code}'

    def as_function(self) -> str:
        # In a namespace of its own, a fragment may hide the context's names under g++'s -Wshadow.
        page, heading = identifier(self.page.stem), identifier(self.heading)
        scope = f"manual::{page}_md::in_{heading}::line_{self.line}"
        opening = f'#line {self.line - 1} "{self.page}"\nnamespace {scope} {{ void fragment() {{'
        return f"{opening}\n{self.code}}} }}\n"


def identifier(title: str) -> str:
    return "_".join(re.findall("[a-z0-9]+", title.lower()))


def blocks_of(page: Path) -> Iterator[Block]:
    heading = ""
    lines = enumerate(page.read_text(encoding="utf-8").splitlines(), start=1)
    for number, line in lines:
        if re.match("#+ ", line):
            heading = line
        fence = FENCE.fullmatch(line)
        if not fence:
            continue
        code = ""
        for _, inner in lines:
            end = FENCE.fullmatch(inner.rstrip())
            if end and end["marks"].startswith(fence["marks"]) and not end["label"]:
                break
            code += inner.removeprefix(fence["margin"]).removeprefix(fence["margin"].strip()) + "\n"
        else:
            sys.exit(f"{page}:{number}: error: this block is never closed")
        label = fence["label"].strip()
        if label == "cpp":
            yield Block(page, heading, number + 1, code)
        elif label not in OTHER_LANGUAGES:
            others = ", ".join(OTHER_LANGUAGES)
            sys.exit(f"{page}:{number}: error: label this block cpp, or one of {others}")


def contexts_of(root: Path, pages: list[Path]) -> list[Path]:
    folder = root / "tests" / "docs"
    contexts = sorted(folder.glob("context/*.hpp"))
    for context in contexts:
        if all(page.stem != context.stem for page in pages):
            sys.exit(f"{context}: error: there is no page {context.stem}.md. Rename or delete this")
    return [folder / "context.hpp", *contexts]


def compiles(source: str, command: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "manual.cpp"
        file.write_text(source, encoding="utf-8")
        return subprocess.run([*command, *FLAGS, str(file)], check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precompiled", help=f"a precompiled header that holds {UMBRELLA}")
    parser.add_argument("root", type=Path, help="the checkout")
    parser.add_argument("compiler", nargs=argparse.REMAINDER, help="the compiler and its flags")
    arguments = parser.parse_args()

    root = arguments.root.resolve()
    pages = [root / "README.md", *sorted(root.glob("docs/**/*.md"))]
    blocks = [block for page in pages for block in blocks_of(page)]
    files = [block for block in blocks if block.is_file()]
    fragments = [block for block in blocks if not block.is_file()]

    plain = arguments.compiler
    quick = [*plain, "-include", arguments.precompiled] if arguments.precompiled else plain
    together = "".join(f'#include "{context}"\n' for context in contexts_of(root, pages))
    together += "".join(block.as_function() for block in fragments)
    results = [compiles(together, quick)]
    for block in files:
        # Elsewhere the precompiled header would hide a missing #include.
        results.append(compiles(block.located(), quick if UMBRELLA in block.code else plain))

    outcome = "all compile" if all(results) else "some do not compile"
    print(f"{len(files)} file(s) and {len(fragments)} fragment(s) in {len(pages)} pages: {outcome}")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
