"""The built-in projections. Each module has one, as `PROJECTION`."""

import importlib
import pkgutil

from headrace_projections.projection import Projection


def built_in() -> list[Projection]:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    return [importlib.import_module(f"{__name__}.{name}").PROJECTION for name in names]
