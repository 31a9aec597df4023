"""The `convref` command. Each subcommand is a thin module over the library."""

import typer

from .backends import backends
from .bench import bench
from .check import check
from .compare import compare
from .explain import explain

app = typer.Typer(
    help="A reference implementation of convolution.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # help and usage errors quote brackets, which are not markup
    pretty_exceptions_enable=False,
)
app.command()(compare)
app.command()(check)
app.command()(bench)
app.command()(explain)
app.command()(backends)


def main() -> None:
    """Run the command line."""
    app(prog_name="convref")
