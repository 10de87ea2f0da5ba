"""Runs the benchmark, and prints a Markdown table: python -m benchmarks [SUITE …]"""

import argparse
import importlib
import os
import pkgutil
import re
import sys
import tempfile

import transport  # noqa: F401  (before pyarrow)  # isort: skip
from benchmarks import suites
from benchmarks.harness import Bench, agree, summary

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    MELTANO_SEND_ANONYMOUS_USAGE_STATS="false",
    RUNTIME__DLTHUB_TELEMETRY="false",
)
SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]


def verdict(case, ours, ratio, target):
    if ratio >= target:
        return f"meets {target}×"
    if case.name.endswith("100 rows") and ours.seconds <= 0.005:
        return "meets 5 ms"
    return f"**misses** {target}×"


def row(bench, case, show_cpu):
    ours, *peers = [bench.time(case, contender) for contender in case.contenders]
    right = ours.summary if case.expected is None else summary(case.expected)
    if ours.summary and not agree(ours.summary, right):
        sys.exit(f"{case.name}: our rows are wrong\n{ours.summary}\n{right}")

    def seconds(timing):
        return f"{timing.seconds:.3g} s" + (f" (CPU {timing.cpu_seconds:.3g})" if show_cpu else "")

    against = []
    for contender, timing in zip(case.contenders[1:], peers, strict=True):
        ratio = timing.seconds / ours.seconds
        text = f"{contender.name} {seconds(timing)}: {ratio:.2f}×"
        if contender.target:
            text += f" ({verdict(case, ours, ratio, contender.target)})"
        if timing.summary and right and not agree(timing.summary, right):
            text += ", with other rows"
        against.append(text)
    memory = f"{ours.megabytes:.0f} MB"
    if case.megabytes and ours.megabytes > case.megabytes:
        memory += f" (**misses** {case.megabytes})"
    return f"| {case.name} | {seconds(ours)} | {memory} | {'; '.join(against)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", choices=SUITES)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", default="", help="a pattern for the names of the cases to run")
    parser.add_argument("--seconds", type=float, default=1, help="repeat each until this is spent")
    parser.add_argument("--cpu", action="store_true", help="also print CPU time")
    arguments = parser.parse_args()
    print("| Job | transport | Peak memory | Times faster than |\n|---|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as folder,
        Bench(folder, arguments.rows, arguments.seconds) as bench,
    ):
        os.environ["DATA_TRANSPORT_REGISTRY_PATH"] = str(bench.folder / "home")
        for suite in arguments.suites or SUITES:
            for case in importlib.import_module(f"{suites.__name__}.{suite}").cases(bench):
                if re.search(arguments.only, case.name):
                    print(row(bench, case, arguments.cpu), flush=True)


main()
