"""Runs each comparison several times, and prints the medians and each ratio's range as a Markdown table."""

import argparse
import os
import platform
from importlib import import_module

GROUPS = ("engine", "commands", "start", "resume", "memory", "overhead", "schedule")

parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"some of {', '.join(GROUPS)}; all if left out")
parser.add_argument("--repeats", type=int, default=3)
arguments = parser.parse_args()
if unknown := set(arguments.groups) - set(GROUPS):
    parser.error(f"there is no group {unknown.pop()}")

print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
print("| Work ÷ beside | Medians | Ratio (range) | Target |\n|---|---|---|---|", flush=True)
for group in arguments.groups or GROUPS:
    for row in import_module(f"benchmarks.compare.{group}").compare(arguments.repeats):
        print(row, flush=True)
