"""Counterfactual information extraction for long-tailed data.

`__init__.pyi` lists the public names. Each is imported on first use, so that the package loads neither JAX nor spaCy.
"""

import lazy_loader

from cfie_jax.support.collector import collector_paused as _collector_paused
from cfie_jax.version import __version__ as __version__

_import, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name not in __all__:
        return _import(name)  # It raises the AttributeError.
    with _collector_paused():
        globals()[name] = _import(name)
    return globals()[name]
