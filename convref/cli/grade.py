"""`convref grade`: `convref check` on many submissions, with a row of a CSV file for each."""

import codecs
import csv
import glob
import multiprocessing
import os
import re
import signal
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from .check import EXERCISE_HELP, TIMEOUT_HELP
from .checker_options import with_checker_options
from .output import one_line_errors, printable, say

if TYPE_CHECKING:
    from ..testing.report import Report
    from ..testing.settings import Settings

EXIT_INTERRUPTED = 130
GRADES = Path("grades.csv")
# Control characters, and the surrogates that stand for a file name's undecodable bytes.
UNWRITABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
# Where a spreadsheet would start a formula. In some countries, a semicolon starts a cell too.
FORMULA = re.compile(r'(?:^|(?<=;))(?=[\s"]*[-=+@])')

SUBMISSIONS_HELP = "A .py file or a folder for each student, or a pattern such as 'handed-in/*'."
FUNCTION_HELP = "The function or Backend class that each submission defines."
GRADIENT_HELP = "Its gradient, in the same file."
FILE_HELP = "The file to look for in each folder, at any depth, such as conv.py."
CSV_HELP = "Where the rows go. Only an earlier file of grades is replaced."
JOBS_HELP = "How many submissions to check at once."


class Row(NamedTuple):
    """What came of one submission. The fields are the CSV's columns."""

    who: str
    state: str
    checks_passed: int = 0
    checks_failed: int = 0
    checks_skipped: int = 0
    first_failure: str = ""
    load_error: str = ""
    file: str = ""


@dataclass(frozen=True)
class Assignment:
    """What every submission is checked for."""

    function: str
    gradient: str | None
    file: str
    timeout: float
    settings: "Settings"

    def validate(self) -> None:
        """Refuse a teacher's mistake now, or it would pass for a mistake by every student."""
        from ..testing.checker import Checker
        from ..testing.isolation.isolated import check_timeout

        check_timeout(self.timeout)
        for name in (self.function, self.gradient):
            if name is not None and not all(map(str.isidentifier, name.split("."))):
                raise ValueError(f"{name!r} is not a Python name, such as conv")
        if not self.file or Path(self.file).name != self.file:
            raise ValueError(f"--file {self.file!r} must be a file's name, with no folder")

        def stand_in(*arrays: Any, **options: Any) -> None:
            """Fits any signature, and is never called."""

        keywords = {each.name: getattr(self.settings, each.name) for each in fields(self.settings)}
        keywords["gradient"] = stand_in if self.gradient else None
        if unmet := Checker(stand_in, **keywords).unmet:
            raise ValueError(unmet[0])

    def grade(self, student: tuple[str, Path]) -> Row:
        """Check one submission. Whatever goes wrong with it is a row."""
        from ..testing.isolation.isolated import check_isolated

        who, path = student
        try:
            path = _code_in(path, self.file)
            gradient = self.gradient and f"{path.absolute()}:{self.gradient}"
            name = f"{path.absolute()}:{self.function}"
            run = check_isolated(name, gradient, self.settings, self.timeout)
        except Exception as error:
            reason = str(error).replace(str(path.absolute()), path.name) or repr(error)
            return Row(who, "not loaded", load_error=reason, file=str(path))
        if run.load_error is not None:
            return Row(who, "not loaded", load_error=_first_line(run.load_error), file=str(path))
        report = run.report
        counts = report.checks_passed, report.checks_failed, report.checks_skipped
        return Row(who, report.state, *counts, _first_failure(report), file=str(path))


@with_checker_options
def grade(
    submissions: Annotated[list[str], typer.Argument(metavar="PATH...", help=SUBMISSIONS_HELP)],
    function: Annotated[str, typer.Option(metavar="NAME", help=FUNCTION_HELP)],
    gradient: Annotated[str | None, typer.Option(metavar="NAME", help=GRADIENT_HELP)] = None,
    file: Annotated[str, typer.Option(metavar="NAME", help=FILE_HELP)] = "*.py",
    table: Annotated[Path, typer.Option("--csv", metavar="FILE", help=CSV_HELP)] = GRADES,
    exercise: Annotated[bool, typer.Option("--exercise", help=EXERCISE_HELP)] = False,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help=TIMEOUT_HELP)] = 30,
    jobs: Annotated[int, typer.Option(metavar="N", min=1, help=JOBS_HELP)] = 1,
    **keywords: Any,
) -> None:
    """Check a class's submissions, and write a CSV file with a row for each.

    The exit status is 0 once every submission has a row, whatever it says, and 2 for bad usage.
    """
    from ..testing.settings import Settings

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as in `convref check`
    with one_line_errors(OSError):
        settings = Settings(exercise=exercise, **keywords)
        assignment = Assignment(function, gradient, file, timeout, settings)
        assignment.validate()
        students = _students(submissions, table)
        _refuse_to_overwrite(table)
        _write(table, "w", [Row._fields])

    rows: list[Row] = []
    say(f"Submissions to check: {len(students)}.", stderr=True)
    try:
        with one_line_errors(OSError):
            for row in _grade_all(assignment, students, jobs):
                _write(table, "a", [row])  # at once, so that it outlasts any end of the run
                rows.append(row)
                say(f"[{len(rows)}/{len(students)}] {row.state}: {row.who}", stderr=True)
            _write(table, "w", [Row._fields, *sorted(rows)])
    except KeyboardInterrupt:
        say(f"Stopped. {table} has {len(rows)} of {len(students)} rows.", stderr=True)
        raise typer.Exit(EXIT_INTERRUPTED) from None
    states = Counter(row.state for row in rows).most_common()
    say(f"Wrote {table}: {', '.join(f'{count} {state}' for state, count in states)}.")


def _students(patterns: list[str], table: Path) -> list[tuple[str, Path]]:
    """Return each submission, with its path from the folder that holds them all as its name."""
    paths: dict[Path, Path] = {}
    for pattern in patterns:
        # Windows' shells leave a pattern as it is. But a real name may have brackets in it.
        found = [pattern] if os.path.lexists(pattern) else glob.glob(pattern)  # noqa: PTH207
        if not found:
            raise ValueError(f"no file or folder matches {pattern!r}")
        paths |= {Path(os.path.abspath(each)): Path(each) for each in found}  # noqa: PTH100
    paths.pop(table.absolute(), None)  # `*` finds the last run's grades too
    if not paths:
        raise ValueError(f"{table} is where the grades go, and is not a submission")
    root = os.path.commonpath([each.parent for each in paths])
    return sorted((each.relative_to(root).as_posix(), path) for each, path in paths.items())


def _code_in(submission: Path, pattern: str) -> Path:
    """Return the one file to check."""
    found = [submission]
    if submission.is_dir():
        # Editors, environments and macOS's archives leave copies under names with a dot in front.
        found = [
            path
            for path in sorted(submission.rglob(pattern))
            if not any(part.startswith(".") for part in path.relative_to(submission).parts)
        ]
    if not found:
        raise ValueError(f"the folder has no {pattern}")
    if len(found) > 1:
        names = ", ".join(path.relative_to(submission).as_posix() for path in found[:3])
        raise ValueError(f"the folder has {len(found)} files like {pattern}, such as {names}")
    if found[0].suffix != ".py":
        raise ValueError(f"{found[0].name} is not a .py file")
    return found[0]


def _grade_all(
    assignment: Assignment, students: list[tuple[str, Path]], jobs: int
) -> Iterator[Row]:
    """Yield each row as soon as it is ready."""
    if jobs == 1:
        yield from map(assignment.grade, students)
        return
    # Processes, since drawing and shrinking cases is Python. Ctrl-C is left to this one to handle.
    context, deaf = multiprocessing.get_context("spawn"), (signal.SIGINT, signal.SIG_IGN)
    with context.Pool(min(jobs, len(students)), signal.signal, deaf) as pool:
        yield from pool.imap_unordered(assignment.grade, students)


def _first_failure(report: "Report") -> str:
    from ..testing.report import describe_fault

    if report.failures:
        failure = report.failures[0]
        fault = _first_line(describe_fault(failure.mismatch)).removesuffix(".")
        shapes = ", ".join(f"{name} {shape}" for name, shape in failure.case.shapes.items())
        call = f"{shapes} {failure.case.options or ''}" if report.exercise else failure.case
        return " ".join(f"{fault}. {failure.diagnosis} Smallest case: {call}".split())
    if report.missing:
        return f"Missing: {report.missing[0]}"
    return "" if report.passed else report.verdict.removeprefix(f"{report.name}: ")


def _first_line(text: str) -> str:
    return text.partition("\n")[0]


def _refuse_to_overwrite(table: Path) -> None:
    """A file that a teacher has added a column of marks to has other headings, and is safe too."""
    if not table.exists():
        return
    headings = ",".join(Row._fields).encode()
    with table.open("rb") as file:
        if file.readline(1000).removeprefix(codecs.BOM_UTF8).rstrip() != headings:
            raise ValueError(f"{table} is not a file of grades; move it, or choose another --csv")


def _write(table: Path, mode: str, rows: Iterable[tuple[str | int, ...]]) -> None:
    # Excel reads UTF-8 only after a byte order mark.
    with table.open(mode, encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([as_text(str(value)) for value in row] for row in rows)


def as_text(text: str) -> str:
    r"""Return text as a cell of one line, which no spreadsheet will run as a formula.

    >>> print(as_text("=1+1"), as_text("\t@Zoë"))
    '=1+1 \t@Zoë
    """
    return FORMULA.sub("'", UNWRITABLE.sub(lambda found: printable(found[0]), text))
