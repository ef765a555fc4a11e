"""cuDNN wants all of a recurrent layer's weights in one block, and a copy has them apart."""

from typing import Any


def pack_recurrent_weights(network: Any) -> None:
    """Put them in one block again, or every call on a GPU does so and warns."""
    for layer in network.modules():
        if hasattr(layer, "flatten_parameters"):
            layer.flatten_parameters()
