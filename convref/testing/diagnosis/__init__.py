"""Shrinks failed checks, finds when they fail, and matches them with known mistakes."""
