"""Real checkpoint writers, each of which saves, resumes and prints what it loaded: FOLDER STEPS."""

import logging
import os
import sys

import lightning
import safetensors.torch
import torch
import torch.distributed.checkpoint as sharded
import transformers

folder, steps = os.path.expandvars(sys.argv[1]), int(sys.argv[2])
logging.disable(logging.WARNING)
DATA = [{"x": torch.full((300,), number / 10)} for number in range(8)]


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(300, 300)  # too large to be copied at the start

    def forward(self, x):
        return {"loss": self.layer(x).square().mean()}

    def training_step(self, batch):
        return self(**batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


def show(name, weights):
    print("loaded", name, float(weights["layer.weight"].sum()))


def through_dcp(path):
    sharded.load(weights := Model().state_dict(), checkpoint_id=path)
    return weights


for name, save, load in (
    ("plain.pt", torch.save, torch.load),
    ("model.safetensors", safetensors.torch.save_file, safetensors.torch.load_file),
    ("sharded", lambda weights, path: sharded.save(weights, checkpoint_id=path), through_dcp),
):
    weights = load(path) if os.path.exists(path := f"{folder}/{name}") else Model().state_dict()
    save({key: value + 1 for key, value in weights.items()}, path)
    show(name, load(path))

options = {"save_steps": 1, "save_total_limit": 2, "report_to": [], "use_cpu": True, "disable_tqdm": True}
arguments = transformers.TrainingArguments(f"{folder}/hf", max_steps=steps, per_device_train_batch_size=1, **options)
transformers.Trainer(model := Model(), arguments, train_dataset=DATA).train(resume_from_checkpoint=steps > 3)
show("hf", model.state_dict())

keeper = lightning.pytorch.callbacks.ModelCheckpoint(f"{folder}/pl", every_n_train_steps=1, save_last=True)
trainer = lightning.Trainer(max_steps=steps, callbacks=[keeper], logger=False, enable_progress_bar=False)
trainer.fit(model := Model(), torch.utils.data.DataLoader(DATA), ckpt_path="last" if steps > 3 else None)
show("lightning", model.state_dict())
