"""Maps the sibling folders into one `gangpack` package and compiles the kernels."""

import multiprocessing
import os
import shutil
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

FOLDERS = ("kernels", "engine", "adapters", "analysis", "services", "bench", "cli")
HEADERS = Path("build/pxd")
CHECKED = os.environ.get("GANGPACK_CHECKED") == "1"


def packages() -> list[str]:
    nested = [f"gangpack.{folder}.{name}" for folder in FOLDERS for name in find_packages(folder)]
    return ["gangpack", *(f"gangpack.{folder}" for folder in FOLDERS), *nested]


def stage_headers() -> None:
    """Cython finds a cimported .pxd only under its dotted name."""
    target = HEADERS / "gangpack" / "kernels"
    target.mkdir(parents=True, exist_ok=True)
    for folder in (target, target.parent):
        if not (folder / "__init__.pxd").exists():
            (folder / "__init__.pxd").touch()
    for header in Path("kernels").glob("*.pxd"):
        shutil.copy2(header, target)


def extensions() -> list[Extension]:
    sanitizers = ["-fsanitize=address,undefined", "-fno-sanitize-recover=undefined"] if CHECKED else []
    # Without trapping maths the compiler may turn floating-point branches into vector selects.
    flags = ["-O1", "-g"] if CHECKED else ["-O3", "-g0", "-fno-trapping-math"]
    stage_headers()
    modules = [
        Extension(
            f"gangpack.kernels.{source.stem}",
            [str(source)],
            extra_compile_args=flags + sanitizers,
            extra_link_args=sanitizers,
        )
        for source in sorted(Path("kernels").glob("*.pyx"))
    ]
    directives = {"language_level": 3, "boundscheck": CHECKED, "wraparound": False, "cdivision": True}
    # Workers that are not forked would run this file again.
    workers = os.cpu_count() if multiprocessing.get_start_method() == "fork" else 0
    return cythonize(
        modules, include_path=[str(HEADERS)], compiler_directives=directives, build_dir="build/c", nthreads=workers
    )


setup(
    packages=packages(),
    package_dir={"gangpack": "api", **{f"gangpack.{folder}": folder for folder in FOLDERS}},
    package_data={"gangpack": ["py.typed"], "gangpack.kernels": ["*.pyi"]},
    ext_modules=extensions(),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
