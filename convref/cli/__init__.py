"""The `convref` command. Each subcommand is a thin module over the library."""

import os
from pathlib import Path
from typing import Annotated

import typer

import convref

from .backends import backends
from .bench import bench
from .check import check
from .compare import compare
from .explain import explain
from .grade import grade
from .vectors import vectors

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # help and usage errors quote brackets, which are not markup
    pretty_exceptions_enable=False,
)
app.command()(compare)
app.command()(check)
app.command()(grade)
app.command()(vectors)
app.command()(bench)
app.command()(explain)
app.command()(backends)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"convref {convref.__version__}")
        raise typer.Exit


def _show_include_dir(wanted: bool) -> None:
    if wanted:
        print(Path(convref.__file__).with_name("include"))
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
    include_dir: Annotated[
        bool,
        typer.Option(
            "--include-dir", callback=_show_include_dir, help="Show where convref.h is and exit."
        ),
    ] = False,
) -> None:
    """A reference implementation of convolution."""
    # JAX would take three quarters of a GPU's memory, here and in each child process.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def main() -> None:
    """Run the command line."""
    app(prog_name="convref")
