"""The built-in backends. `convref.get_backend` finds them through their entry points."""
