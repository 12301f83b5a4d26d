"""Builds the compiled kernels; everything else is in pyproject.toml."""

from glob import glob
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

# -O3 is repeated because a user's CFLAGS replaces Python's. No -ffast-math: it drops NaN checks
# and turns on flush-to-zero for the whole thread. No -march: the instruction set is chosen at
# run time, so that a wheel is portable. Debugging symbols would take a quarter of the build's time.
FLAGS = ["-O3", "-g0", "-ffp-contract=fast", "-fno-math-errno", "-Wno-psabi"]
NUMPY = Path(numpy.get_include())
WITH_RANDOM = {
    "include_dirs": [str(NUMPY)],
    "library_dirs": [str(NUMPY.parents[1] / "random" / "lib")],
    "libraries": ["npyrandom", "m"],
    "define_macros": [("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
    "extra_compile_args": FLAGS,
}

EXTENSIONS = [
    Extension(
        "pmshrink._proj",
        [
            "pmshrink/_proj.pyx",
            "pmshrink/_kernels/projection/baseline.c",
            "pmshrink/_kernels/projection/avx2.c",
        ],
        depends=sorted(glob("pmshrink/_kernels/projection/*")),
        extra_compile_args=FLAGS,
    ),
    Extension(
        "pmshrink._gibbs",
        ["pmshrink/_gibbs.pyx"],
        depends=sorted(glob("pmshrink/_kernels/**/*.h", recursive=True)),
        **WITH_RANDOM,
    ),
    Extension("pmshrink._variates", ["pmshrink/_variates.pyx"], **WITH_RANDOM),
    Extension(
        "pmshrink._algebra", ["pmshrink/_algebra.pyx"], libraries=["m"], extra_compile_args=FLAGS
    ),
    Extension("pmshrink._pairs", ["pmshrink/_pairs.pyx"], extra_compile_args=FLAGS),
    Extension("pmshrink._mixing", ["pmshrink/_mixing.pyx"], extra_compile_args=FLAGS),
]

if __name__ == "__main__":
    setup(ext_modules=cythonize(EXTENSIONS), options={"build_ext": {"parallel": True}})
