"""Text classification (the text extra)."""

import pkgutil
from typing import TYPE_CHECKING, Any

from nas_gym.errors import require_extra

if TYPE_CHECKING:
    from nas_gym.text.classifier import Classifier
    from nas_gym.text.source import load_examples

__all__ = ["Classifier", "load_examples"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that a report on a text search needs no PyTorch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "Classifier":
        require_extra("a saved text model", "text", "torch", "transformers")
    module = "classifier" if name == "Classifier" else "source"
    return pkgutil.resolve_name(f"{__name__}.{module}:{name}")
