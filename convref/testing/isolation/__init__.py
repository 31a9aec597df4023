"""Checking code in a child process, where it may crash or hang."""
