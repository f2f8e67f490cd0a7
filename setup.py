"""The C extension. The rest is in pyproject.toml, which cannot depend on the interpreter."""

import sysconfig
from glob import glob

from setuptools import Extension, setup

stable_abi = not sysconfig.get_config_var("Py_GIL_DISABLED")  # a free-threaded Python has none

setup(
    ext_modules=[
        Extension(
            "tilebuild.runtime._native",
            sources=sorted(glob("tilebuild/runtime/native/*.c")),
            depends=[
                *sorted(glob("tilebuild/runtime/native/*.h")),
                "tilebuild/bundle/arithmetic.h",
            ],
            extra_compile_args=["-O3", "-flto", "-fno-plt", "-fvisibility=hidden", "-g0"],
            libraries=["m"],
            extra_link_args=["-O3", "-flto"],
            py_limited_api=stable_abi,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if stable_abi else {},
)
