"""The right values and allowed errors for any operands, from `naive` and derived bounds."""
