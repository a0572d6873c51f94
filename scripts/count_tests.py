"""Prints how many tests of a JUnit report passed, failed and were skipped."""

import sys
from xml.etree import ElementTree


def main(report: str) -> None:
    suites = list(ElementTree.parse(report).iter("testsuite"))
    tests, failures, errors, skipped = (
        sum(int(suite.get(name, "0")) for suite in suites)
        for name in ("tests", "failures", "errors", "skipped")
    )
    print(tests - failures - errors - skipped, failures + errors, skipped)


if __name__ == "__main__":
    main(sys.argv[1])
