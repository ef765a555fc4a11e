"""Which layers have their weights packed. test_gpu.py shows that it works."""

from torch import nn

from nas_gym.networks.packing import pack_recurrent_weights


def test_a_users_method_of_the_same_name_is_not_called():
    network = nn.Sequential(nn.Linear(1, 1), nn.Sequential(nn.LSTM(1, 1)))
    packed = []
    for layer in network.modules():
        layer.flatten_parameters = lambda layer=layer: packed.append(type(layer))
    pack_recurrent_weights(network)
    assert packed == [nn.LSTM]
