"""Correlation as a product of spectra. The `fft` backend and `apply_filter` share it.

transform  the FFT, with a separate transform in each lane of a vector
tiles      overlap-save: the compiled loops over tiles
spectra    a kernel's spectrum, and the tables that those loops need
sizes      how large the tiles are, and how many of them a thread takes at once
"""
