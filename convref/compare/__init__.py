"""Runs every operation on several backends, and reports agreement with naive and speed.

>>> job = make_job(kernel="sobel-x")
>>> compare_backends(job, choose_backends(["numpy"])).agrees
True
"""

from .job import Job, make_job
from .kernels import NAMED_KERNELS, kernel_file
from .run import Measurement, Report, compare_backends
from .saving import check_destination, save_output
from .selection import Selection, choose_backends

__all__ = [
    "NAMED_KERNELS",
    "Job",
    "Measurement",
    "Report",
    "Selection",
    "check_destination",
    "choose_backends",
    "compare_backends",
    "kernel_file",
    "make_job",
    "save_output",
]
