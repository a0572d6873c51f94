"""GPT-2 and ResNet-50 in bfloat16, against PyTorch in float and under autocast."""

import copy
import subprocess
from pathlib import Path

import numpy as np
import pytest

STEPS, BATCHES = 50, 4


def gpt2(torch, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from torch_gpt import Gpt

    model = Gpt()
    for name, one in model.named_parameters():
        if one.dim() == 2:
            torch.nn.init.normal_(one, std=0.02 / (24**0.5 if "c_proj" in name else 1))
    ids = (50257 ** torch.rand(BATCHES, 8, 1025)).long() - 1  # Common and rare ones, as in a text.

    def update(parameters):
        adamw = torch.optim.AdamW(parameters, lr=5e-5)  # At 1e-4, PyTorch's own loss jumps.
        return lambda: (torch.nn.utils.clip_grad_norm_(parameters, 1), adamw.step())

    return model, lambda net, x, y: net(x, y), update, ids[..., :-1], ids[..., 1:]


def resnet50(torch, monkeypatch):
    model = pytest.importorskip("torchvision").models.resnet50()
    for name, one in model.named_parameters():
        if name.endswith("bn3.weight"):  # At 1, the gradients in 16 bits are little but noise.
            torch.nn.init.constant_(one, 0.1)
    labels = torch.randint(10, (BATCHES, 32))
    images = torch.randn(BATCHES, 32, 3, 224, 224) + torch.randn(10, 3, 1, 1)[labels]

    def loss(net, x, y):
        return torch.nn.functional.cross_entropy(net(x), y)

    return model, loss, lambda them: torch.optim.SGD(them, 0.002, 0.9).step, images, labels


@pytest.mark.gpu
@pytest.mark.parametrize("network", [gpt2, resnet50])
def test_gradients_are_as_close_as_autocasts_and_losses_follow(
    bin_dir, tmp_path, monkeypatch, network
):
    torch = pytest.importorskip("torch")
    save_file = pytest.importorskip("safetensors.torch").save_file
    torch.manual_seed(0)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    model, loss_of, update_of, xs, ys = network(torch, monkeypatch)
    save_file(model.state_dict(), tmp_path / "weights.safetensors")
    np.save(tmp_path / "x.npy", xs.contiguous().numpy())
    np.save(tmp_path / "y.npy", ys.contiguous().numpy())
    command = [bin_dir / "train_network", network.__name__, tmp_path, str(STEPS)]
    ours = [float(line) for line in subprocess.check_output(command, timeout=300).split()]

    def train(steps, autocast):
        """The losses; and the gradients and the running statistics of the first step."""
        net = copy.deepcopy(model).cuda()
        update, losses, first = update_of(list(net.parameters())), [], {}
        for step in range(steps):
            net.zero_grad()
            with torch.autocast("cuda", torch.bfloat16, enabled=autocast):
                loss = loss_of(net, xs[step % BATCHES].cuda(), ys[step % BATCHES].cuda())
            loss.backward()
            if step == 0:
                first = {name: one.grad.clone() for name, one in net.named_parameters()}
                first |= {name: one.clone() for name, one in net.named_buffers() if one.dim()}
            update()
            losses.append(loss.item())
        return losses, first

    (_, exact), (losses, mixed) = train(1, autocast=False), train(STEPS, autocast=True)
    ratios = {}
    for name, value in exact.items():
        error = (torch.from_numpy(np.load(tmp_path / f"{name}.npy")).cuda() - value).norm()
        if "running_" in name:
            assert error <= 0.02 * value.norm(), name
        else:
            ratios[name] = (error / (mixed[name] - value).norm()).item()
    worst = sorted(ratios.items(), key=lambda item: item[1])[-3:]
    print(network.__name__, "median", np.median(list(ratios.values())), "worst", worst)
    print("losses", ours[::7], "PyTorch's", losses[::7])
    assert worst[-1][1] <= 1.5
    assert losses[-1] < 0.8 * losses[0]
    np.testing.assert_allclose(ours, losses, rtol=0.02, atol=0.02)
