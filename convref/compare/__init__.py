"""`convref compare`: runs every operation on several backends, for agreement and for speed.

job         from a user's file and kernel to one convolution
reading     the file, by way of `source` and `images`
kernels     the kernel, by way of `notation`
operations  the calls to make, and what each should return
measuring   verifying a call and then timing it, for the benchmark too
run         all of that on each backend in `selection`
saving      the output, by way of `images` and `files`
"""
