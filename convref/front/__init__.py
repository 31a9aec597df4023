"""The front end: what every backend shares between a public method and its kernel.

It checks the arguments, puts the arrays in the one form that kernels take, calls the kernel that
it is handed, and returns the result in the caller's layout and dtype.

    options      the keywords, and what each means along each axis
    layouts      the order of the axes, such as NHWC
    plan         from shapes and options to a `Geometry`
    borders      padding with anything but zeros
    arrays       conversions and `out=`, which differ between NumPy and JAX
    convolution  the path of a convolution and of its gradients
    elementwise  the path of an activation or of arithmetic
"""
