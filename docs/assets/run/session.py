"""What the page asks of Python: run a snippet, or check an exercise."""

import importlib
import io
import json
import linecache
import os
import re
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

MOST_CHARACTERS = 1_000_000  # room for a few photos
# A report links to a mistake's source, but nobody can open a file of this Python.
FILE_LINK = re.compile(r"(See \w+ in) file:\S+")

os.environ["CONVREF_NUM_THREADS"] = "1"  # this Python cannot start a thread
sys.dont_write_bytecode = True  # or an edit within the same second might go unnoticed
names = {"__name__": "__main__"}
names_before = {0: dict(names)}  # by snippet, so that a later one cannot change an earlier one's x


class Printed(io.StringIO):
    """Stops growing when full, so that a print in an endless loop cannot use up the memory."""

    def write(self, text):
        super().write(text[: MOST_CHARACTERS - self.tell()])
        return len(text)


def answer(request):
    """Take a request and give a reply, both as JSON."""
    arguments = json.loads(request)
    action = {"run": run, "check": check}[arguments.pop("action")]
    with redirect_stdout(Printed()) as printed, redirect_stderr(printed):
        reply = action(**arguments)
    return json.dumps({"printed": shown(printed.getvalue()), **reply})


def run(number, code):
    """Run a snippet with the names that the snippets above it left."""
    names.clear()
    names.update(names_before[number])
    file = f"snippet_{number + 1}.py"
    write(code, file)
    try:
        exec(compile(code, file, "exec"), names)
    except BaseException as error:
        own_frames = error.__traceback__.tb_next  # without this function's
        return {"error": "".join(traceback.format_exception(type(error), error, own_frames))}
    finally:
        names_before[number + 1] = dict(names)
    return {}


def check(code, file, subject, gradient, keywords):
    """Do what the exercise's `convref check` command does, in this process."""
    import convref
    from convref.testing.adapters.loading import LoadingError, load
    from convref.testing.running.outcome import describe_error

    write(code, file)
    sys.modules.pop(Path(file).stem, None)
    try:
        subject, gradient = load(subject), gradient and load(gradient)
    except LoadingError as error:
        return {"error": str(error)}
    except BaseException as error:
        return {"error": f"{file} did not load.\nOn import: {describe_error(error)}"}
    try:
        report = convref.check(subject, gradient=gradient, **keywords)
    except (TypeError, ValueError) as error:  # such as a function with the wrong parameters
        return {"error": str(error)}
    lessons = sorted({failure.lesson for failure in report.failures if failure.lesson})
    return {"report": shown(str(report)), "state": report.state, "lessons": lessons}


def shown(text):
    return FILE_LINK.sub(r"\1 the gallery of mistakes", text)


def write(code, file):
    """Put code in a real file, whose lines tracebacks and the checker can then quote."""
    Path(file).write_text(code, encoding="utf-8")
    linecache.clearcache()
    importlib.invalidate_caches()
