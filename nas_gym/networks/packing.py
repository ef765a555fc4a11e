"""cuDNN wants all of a recurrent layer's weights in one block, and a copy has them apart."""

from typing import Any


def pack_recurrent_weights(network: Any) -> None:
    """Put them in one block again, or every call on a GPU does so and warns."""
    from torch import nn

    for layer in network.modules():
        if isinstance(layer, nn.RNNBase):
            layer.flatten_parameters()
