"""Image files: `tiff`, `fits` and `rasters` read them, and `pictures` and `encoding` write them."""
