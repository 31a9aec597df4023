"""The code under test, whatever its form, behind one way of calling it."""
