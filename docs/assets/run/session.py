"""What the page asks of Python: run a snippet, or check an exercise."""

import io
import json
import linecache
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import ModuleType

MOST_CHARACTERS = 1_000_000  # room for a few photos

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
    return json.dumps({"printed": printed.getvalue(), **reply})


def run(number, code):
    """Run a snippet with the names that the snippets above it left."""
    names.clear()
    names.update(names_before[number])
    try:
        execute(code, Path(f"snippet_{number + 1}.py"), names)
    except BaseException as error:
        own_frames = error.__traceback__.tb_next.tb_next  # without `run` and `execute`
        return {"error": "".join(traceback.format_exception(type(error), error, own_frames))}
    finally:
        names_before[number + 1] = dict(names)
    return {}


def check(code, file, function, gradient, keywords):
    """Do what the exercise's `convref check` command does, in this process."""
    import convref
    from convref.testing.running.outcome import describe_error

    path = Path(file)
    module = sys.modules[path.stem] = ModuleType(path.stem)
    module.__file__ = str(path.resolve())
    try:
        execute(code, path, vars(module))
        subject = getattr(module, function)
        gradient = gradient and getattr(module, gradient)
    except BaseException as error:
        return {"error": f"On import: {describe_error(error)}"}
    try:
        report = convref.check(subject, gradient=gradient, **keywords)
    except (TypeError, ValueError) as error:  # such as a function with the wrong parameters
        return {"error": str(error)}
    lessons = {failure.lesson for failure in report.failures if failure.lesson}
    return {"report": str(report), "state": report.state, "lessons": sorted(lessons)}


def execute(code, path, namespace):
    """Run code from a real file, whose lines tracebacks and the checker can then quote."""
    path.write_text(code, encoding="utf-8")
    linecache.clearcache()
    exec(compile(code, path.name, "exec"), namespace)
