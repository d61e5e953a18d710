"""https://github.com/pytorch/pytorch/issues/182190: compiled code reads the result of a copy to the host that
does not block, and does not wait for it."""

import torch

torch.manual_seed(0)


def mean_loss(errors: torch.Tensor) -> torch.Tensor:
    return errors.square().to("cpu", non_blocking=True).mean()


compiled = torch.compile(mean_loss)
for step in range(6):
    errors = torch.randn(64, device="cuda")
    print(f"step {step} loss {compiled(errors):.5f}")  # first, second
