"""Copy this folder anywhere, and run `python setup.py build_ext --inplace` in it."""

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension

from openreg.extensions import Extension

setup(
    name="fused",
    ext_modules=[Extension("fused", ["Axpy.cpp"])],
    cmdclass={"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)},
)
