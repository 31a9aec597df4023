"""The calls to test: their shapes, their values and how those lie in memory."""
