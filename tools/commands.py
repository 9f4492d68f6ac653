"""Builds, tests and checks Kiln. The first use downloads the dependencies into a cache."""

from __future__ import annotations

import argparse
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from tools import bench
from tools.build import JOBS, build, run_python, run_tool
from tools.environment import (
    ROOT,
    announce,
    conda_environment,
    development_python,
    jax_python,
    python_with,
    run,
)
from tools.fuzz import fuzz
from tools.lint import lint
from tools.package import package

TEST_TIMEOUT_SECONDS = 600


def run_ctest(folder: Path, *options: str) -> None:
    announce(f"C tests in {folder}")
    limits = [f"-j{JOBS}", "--timeout", str(TEST_TIMEOUT_SECONDS), "--no-tests=error"]
    run_tool("ctest", "--test-dir", folder, "--output-on-failure", *limits, *options)


def run_pytorch_tests(options: list[str]) -> None:
    """Only the large tests need transformers, which the benchmark's environment has."""
    build("release", "kiln_python")
    folder = ROOT / "tests/pytorch"
    if "large" in options:
        base = bench.export_python()
    else:
        base = conda_environment("pytorch", folder / "environment.yml") / "bin/python"
    python = python_with("pytorch-tests", folder / "requirements.txt", over=base)
    announce("PyTorch tests")
    run_python(python, "-m", "pytest", f"--override-ini=testpaths={folder}", *options)


def run_jax_tests(options: list[str]) -> None:
    build("release", "kiln_python")
    announce("JAX and StableHLO tests")
    run_python(jax_python(), "-m", "pytest", f"--override-ini=testpaths={ROOT}/tests/jax", *options)


def demo_command(_: argparse.Namespace) -> None:
    """Compile and run a small transformer block."""
    build("release", "kiln_python")
    run_python(development_python(), ROOT / "examples/demo.py")


def build_command(_: argparse.Namespace) -> None:
    """Build the library, the command and the Python package in build/release."""
    build("release", "kiln_python")


def test_command(arguments: argparse.Namespace) -> None:
    """Run the C and Python tests. With more arguments, run only pytest, and pass them on."""
    if arguments.pytorch:
        run_pytorch_tests(arguments.rest)
        return
    if arguments.jax:
        run_jax_tests(arguments.rest)
        return
    if arguments.rest:
        build("release", "kiln_python")
    else:
        run_ctest(build("release"))
    announce("Python tests")
    run_python(development_python(), "-m", "pytest", *arguments.rest)


def sanitize_command(_: argparse.Namespace) -> None:
    """Run the C tests and the command under ASan and UBSan, and tests of threads under TSan."""
    folder = build("address", "kiln_tests", "kiln_command")
    run_ctest(folder)
    build("release", "kiln_python")
    tests = [
        *sorted(ROOT.glob("tests/python/test_command*.py")),
        ROOT / "tests/python/test_compiled_files.py",
    ]
    run_python(development_python(), "-m", "pytest", *tests, KILN_COMMAND=str(folder / "kiln"))
    run_ctest(build("thread", "kiln_threads_tests"), "--tests-regex", "threads_test$")


def fuzz_command(arguments: argparse.Namespace) -> None:
    """Fuzz the readers and all that follows them: briefly and seeded, or for --seconds each."""
    fuzz(arguments.targets, arguments.seconds)


def package_command(arguments: argparse.Namespace) -> None:
    """Build the wheel and the tarball in dist/. With --check, further arguments go to pytest."""
    package()
    if arguments.check:
        announce("Package tests")
        run(development_python(), "-m", "pytest", "tests/packages", *arguments.rest)


def lint_command(arguments: argparse.Namespace) -> None:
    """Run ruff, mypy, clang-format, clang-tidy and Biome."""
    lint(arguments.paths, arguments.fix)


def bench_command(arguments: argparse.Namespace) -> None:
    """Time Kiln against its peers. A run of all workloads updates the manual and the README."""
    if arguments.published:
        bench.measure_published(arguments.names, arguments.threads)
    elif arguments.language:
        bench.measure_language(arguments.threads)
    elif arguments.decoders:
        bench.measure_decoders(arguments.threads)
    elif arguments.pytorch:
        bench.measure_pytorch(arguments.names, arguments.threads)
    elif arguments.jax:
        bench.measure_jax(arguments.names, arguments.threads)
    elif arguments.startup:
        bench.measure_startup(arguments.names, arguments.threads, arguments.models)
    elif arguments.sweep:
        bench.sweep(arguments.sweep, arguments.names, arguments.threads)
    elif arguments.saved or arguments.models:
        results = arguments.saved or bench.measure(
            arguments.names, arguments.threads, arguments.models
        )
        bench.report(results, updates_docs=not arguments.names)
    else:
        bench.benchmark(arguments.names, arguments.threads)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(
        perform: Callable[[argparse.Namespace], None], passes_on: bool = False
    ) -> argparse.ArgumentParser:
        name, summary = perform.__name__.split("_")[0], perform.__doc__
        command = commands.add_parser(name, help=summary, add_help=not passes_on)
        command.set_defaults(perform=perform, passes_on=passes_on)
        return command

    add(demo_command)
    add(build_command)
    test_parser = add(test_command, passes_on=True)
    test_parser.add_argument("--pytorch", action="store_true")
    test_parser.add_argument("--jax", action="store_true")
    add(sanitize_command)
    fuzz_parser = add(fuzz_command)
    fuzz_parser.add_argument("targets", nargs="*", help="run only these")
    fuzz_parser.add_argument("--seconds", type=int, help="search this long, and keep the corpus")

    package_parser = add(package_command)
    package_parser.add_argument("--check", action="store_true", help="install and use each, too")
    lint_parser = add(lint_command)
    lint_parser.add_argument("paths", nargs="*", type=Path, help="check only these")
    lint_parser.add_argument("--fix", action="store_true", help="format the files, too")
    bench_parser = add(bench_command)
    bench_parser.add_argument(
        "names", nargs="*", help="time only these workloads, comparisons or ops"
    )
    bench_parser.add_argument("--threads", type=int, default=2, help="(default: 2)")
    bench_parser.add_argument("--models", type=Path, help="a folder of exported workloads")
    bench_parser.add_argument("--published", action="store_true", help="time published models")
    bench_parser.add_argument("--language", action="store_true", help="time a language model")
    bench_parser.add_argument("--decoders", action="store_true", help="time PyTorch's exports")
    bench_parser.add_argument("--pytorch", action="store_true", help="time torch.compile")
    bench_parser.add_argument("--jax", action="store_true", help="time kiln.jax.jit")
    bench_parser.add_argument("--startup", action="store_true", help="time first results")
    for kind, summary in [("ops", "time every ONNX op"), ("cliffs", "time graphs that were slow")]:
        bench_parser.add_argument(
            f"--{kind}", dest="sweep", action="store_const", const=kind, help=summary
        )
    bench_parser.add_argument("--saved", type=Path, help="report this JSON, and time nothing")

    arguments, rest = parser.parse_known_args()
    if rest and not (arguments.passes_on or getattr(arguments, "check", False)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    arguments.rest = rest
    return arguments


def main() -> None:
    arguments = parse_arguments()
    try:
        arguments.perform(arguments)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
