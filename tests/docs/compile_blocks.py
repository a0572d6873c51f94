"""Compiles every C++ block of README.md and docs/, and reports errors at the page's own lines.

A block with an #include is a file, and is compiled as it is. Any other is a fragment, which follows
the includes and the alias `sd` of `PREAMBLE`, and declares every other name that it uses. If it
opens with a function or a class, it is at namespace scope; otherwise it is the body
of a function. It also checks the links between the pages.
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
PREAMBLE = f"#include <iostream>\n#include <vector>\n{UMBRELLA}\nnamespace sd = safednn;\n"
DEFINITION = re.compile(r"(//.*\n)*(class|struct|template|namespace|[\w:<>, ]+ \w+\([^;]*\) \{\n)")
LINK = re.compile(r"\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)")
FLAGS = ("-fsyntax-only", "-Wno-unused-variable", "-Wno-unused-but-set-variable")
FENCE = re.compile(r"(?P<margin>[\s>]*)(?P<marks>`{3,}|~{3,})(?P<label>[^`]*)")


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    code: str

    def is_file(self) -> bool:
        return re.search(r"^\s*#\s*include\b", self.code, re.MULTILINE) is not None

    def located(self) -> str:
        return f'#line {self.line} "{self.page}"\n{self.code}'

    def in_namespace(self, number: int) -> str:
        opening, closing = ("", "") if DEFINITION.match(self.code) else ("void fragment() {", "}")
        start = f'#line {self.line - 1} "{self.page}"\nnamespace block{number} {{ {opening}'
        return f"{start}\n{self.code}{closing} }}\n"


def blocks_of(page: Path) -> Iterator[Block]:
    lines = enumerate(page.read_text(encoding="utf-8").splitlines(), start=1)
    for number, line in lines:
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
            yield Block(page, number + 1, code)
        elif label not in OTHER_LANGUAGES:
            others = ", ".join(OTHER_LANGUAGES)
            sys.exit(f"{page}:{number}: error: label this block cpp, or one of {others}")


def anchors_of(page: Path) -> set[str]:
    headings = re.findall("^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}


def broken_links(page: Path) -> Iterator[str]:
    text = page.read_text(encoding="utf-8")
    text = re.sub("```.*?```", lambda block: "\n" * block[0].count("\n"), text, flags=re.DOTALL)
    for number, line in enumerate(text.splitlines(), start=1):
        for path, anchor in LINK.findall(re.sub("`[^`]*`", "", line)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                yield f"{page}:{number}: error: there is no {path}#{anchor}"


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
    pages = sorted([*root.glob("*.md"), *root.glob("docs/**/*.md")])
    blocks = [block for page in pages for block in blocks_of(page)]
    files = [block for block in blocks if block.is_file()]
    fragments = [block for block in blocks if not block.is_file()]

    plain = arguments.compiler
    quick = [*plain, "-include", arguments.precompiled] if arguments.precompiled else plain
    together = PREAMBLE + "".join(block.in_namespace(i) for i, block in enumerate(fragments))
    results = [compiles(together, quick)]
    for block in files:
        # Elsewhere the precompiled header would hide a missing #include.
        results.append(compiles(block.located(), quick if UMBRELLA in block.code else plain))

    outcome = "all compile" if all(results) else "some do not compile"
    print(f"{len(files)} file(s) and {len(fragments)} fragment(s) in {len(pages)} pages: {outcome}")
    broken = [error for page in pages for error in broken_links(page)]
    print(*broken, sep="\n")
    return 0 if all(results) and not broken else 1


if __name__ == "__main__":
    sys.exit(main())
