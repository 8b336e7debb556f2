"""Run by `test_libraries.py`, in CUDA mode with one device."""

import lightning
import pytest
import torch
from torch import nn


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))
        self.losses, self.seen = [], set()

    def training_step(self, batch):
        output = self.layers(batch)
        self.seen.add((output.is_cuda, output.dtype))
        loss = (output.float() - batch.sum(1, keepdim=True)).square().mean()
        self.losses.append(loss.item())
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.01)


def fit(folder, checkpoint=None, epochs=2, **options):
    model = Regression()
    loader = torch.utils.data.DataLoader(torch.randn(12, 4) / 8, 4, pin_memory=True)
    trainer = lightning.Trainer(default_root_dir=folder, max_epochs=epochs, logger=False, **options)
    trainer.fit(model, loader, ckpt_path=checkpoint)
    return model, trainer.checkpoint_callback.best_model_path


@pytest.mark.parametrize(
    ("precision", "dtype"), [("32-true", torch.float32), ("bf16-mixed", torch.bfloat16)]
)
def test_the_losses_are_the_cpus(tmp_path, precision, dtype):
    model, _ = fit(tmp_path, precision=precision)
    assert model.seen == {(True, dtype)}
    assert len(model.losses) == 6
    expected, _ = fit(tmp_path, precision=precision, accelerator="cpu")
    assert model.losses == pytest.approx(expected.losses)


def test_a_float16_run_resumes_from_its_checkpoint(tmp_path):
    through, _ = fit(tmp_path, precision="16-mixed")
    _, checkpoint = fit(tmp_path, epochs=1, precision="16-mixed")
    resumed, _ = fit(tmp_path, checkpoint, precision="16-mixed")
    assert resumed.seen == {(True, torch.float16)}
    assert resumed.losses == through.losses[3:]
