"""The suite of checks, which of them apply, and running one."""
