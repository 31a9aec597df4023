"""From failed checks to failures that teach: shrunk, with their conditions and their name."""
