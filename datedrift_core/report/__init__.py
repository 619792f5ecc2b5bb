"""Run the notebooks with Papermill and publish them as one static site."""

from functools import partial

from datedrift_core.moved import lookup

__getattr__ = partial(lookup, __name__)
