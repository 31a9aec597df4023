"""`python -m convref` is the `convref` command."""

from .cli import main

main()
