import pytest
import torch

from worldprobe.probes import network


@pytest.mark.parametrize("sizes", [[6, 2], [6, 5, 2], [6, 5, 5, 2]])
def test_batched_networks_equal_appendix_hs_plain_one_with_their_gradients(sizes):
    torch.manual_seed(0)
    h, e, owner = torch.randn(3, 6), torch.randn(7, 6), torch.tensor([0, 0, 1, 1, 1, 2, 2])
    weights = {k: v.requires_grad_() for k, v in network.initial_weights(sizes, 3, [4, 9]).items()}
    plain = []
    for n in range(2):
        own = network.one_network(weights, n)
        x = torch.cat([h[owner] + e, h[owner] - e, h[owner] * e], 1)
        x = torch.nn.functional.linear(x, torch.cat(list(own["first"]), 1), own["bias0"][0, 0])
        for layer in range(1, len(sizes) - 1):
            x = x.relu() @ own[f"weight{layer}"][0] + own[f"bias{layer}"][0]
        plain.append(x)
    results = torch.stack(plain), network.forward(weights, h, e, owner)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(
        *(torch.autograd.grad(r.square().sum(), list(weights.values())) for r in results)
    )


def test_a_seeds_weights_do_not_depend_on_its_neighbours():
    together = network.one_network(network.initial_weights([6, 5, 2], 3, [4, 9]), 1)
    torch.testing.assert_close(together, network.initial_weights([6, 5, 2], 3, [9]))
