"""The stage `finetune`: LoRA on given weights, or all weights from a random start."""

import json
import time
from collections.abc import Sequence
from math import ceil
from pathlib import Path

import pandas as pd
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from worldprobe.config import Finetune, Training
from worldprobe.devices import compute_dtype
from worldprobe.errors import InputError
from worldprobe.formats.episodes import read_episodes
from worldprobe.formats.models import read_record
from worldprobe.formats.subject import LOSS, Subject, weights_folder
from worldprobe.io.files import atomically
from worldprobe.io.progress import pausable, progress
from worldprobe.lm import schedule
from worldprobe.lm.batches import Prefix, padded, shared_length
from worldprobe.lm.loading import LanguageModel, load_model
from worldprobe.lm.lora import add_lora
from worldprobe.lm.muon import Muon
from worldprobe.lm.prompts import Encoded, load_prompter

RESUME = "resume.safetensors"
IGNORED = -100


def answer_loss(model: LanguageModel, examples: Sequence[Encoded]) -> torch.Tensor:
    """The summed loss of the answers' tokens, the end token among them."""
    shared = 0
    if not model.is_activation_checkpointing:  # which turns the cache off
        shared = shared_length(model, [example.prompt for example in examples])
    prefix = Prefix(model, examples[0].prompt[:shared])
    ids = padded([(e.prompt + e.answer)[shared:-1] for e in examples], model.device)
    targets = padded(
        [[IGNORED] * (len(e.prompt) - shared - 1) + e.answer for e in examples],
        model.device,
        IGNORED,
    )
    scored = targets != IGNORED

    def answers_only(_head: object, inputs: tuple[torch.Tensor]) -> torch.Tensor:
        return inputs[0][scored.to(inputs[0].device)][None]

    with model.get_output_embeddings().register_forward_pre_hook(answers_only):
        logits = model(ids, **prefix.arguments(len(ids))).logits[0]
    return torch.nn.functional.cross_entropy(
        logits.float(), targets[scored].to(logits.device), reduction="sum"
    )


class Trainer:
    """The trained parameters, their optimisers and the losses so far: all that resuming needs."""

    def __init__(self, model: LanguageModel, settings: Training, dtype: torch.dtype) -> None:
        self.model, self.settings, self.dtype = model.train(), settings, dtype
        if settings.gradient_checkpointing:
            model.activation_checkpointing_enable({"use_reentrant": False})
        self.parameters = {name: p for name, p in model.named_parameters() if p.requires_grad}
        tables = {
            id(m.weight) for m in (model.get_input_embeddings(), model.get_output_embeddings())
        }
        matrices: list[torch.Tensor] = []
        others: list[torch.Tensor] = []
        for p in self.parameters.values():
            for_muon = settings.optimizer == "muon" and p.ndim == 2 and id(p) not in tables
            (matrices if for_muon else others).append(p)
        self.optimizers: list[torch.optim.Optimizer] = [Muon(matrices)] if matrices else []
        if others:
            self.optimizers.append(
                torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0, fused=True)
            )
        self.losses: list[float] = []

    def step(self, examples: Sequence[Encoded], learning_rate: float) -> None:
        tokens = sum(len(example.answer) for example in examples)
        size = ceil(len(examples) / self.settings.accumulation)
        total = 0.0
        for start in range(0, len(examples), size):
            with torch.autocast(
                self.model.device.type, self.dtype, enabled=self.dtype != torch.float32
            ):
                loss = answer_loss(self.model, examples[start : start + size]) / tokens
            loss.backward()
            total += loss.item()
        norm = torch.nn.utils.clip_grad_norm_(self.parameters.values(), 1.0)
        if not (norm + total).isfinite():
            raise InputError(
                f"the loss or its gradient is not finite at step {len(self.losses) + 1}; lower "
                "`learning_rate`, or give the model `precision: fp32`"
            )
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate
            optimizer.step()
            optimizer.zero_grad()
        self.losses.append(total)

    def save(self, path: Path) -> None:
        tensors = {f"weight/{name}": p.detach().contiguous() for name, p in self.parameters.items()}
        for n, optimizer in enumerate(self.optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{n}/{index}/{key}": value for key, value in state.items()}
        with atomically(path) as partial:
            save_file(tensors, partial, {"losses": json.dumps(self.losses)})

    @torch.no_grad()
    def load(self, path: Path) -> None:
        with safe_open(path, "pt") as file:
            self.losses = json.loads(file.metadata()["losses"])
            for name, parameter in self.parameters.items():
                parameter.copy_(file.get_tensor(f"weight/{name}"))
            for n, optimizer in enumerate(self.optimizers):
                saved = optimizer.state_dict()
                for key in file.keys():  # noqa: SIM118 (not a mapping)
                    if key.startswith(f"{n}/"):
                        _, index, name = key.split("/")
                        saved["state"].setdefault(int(index), {})[name] = file.get_tensor(
                            key
                        ).clone()
                optimizer.load_state_dict(saved)


def finetune(
    out: Path,
    subject: Subject,
    episodes: Path,
    settings: Finetune,
    seed: int,
    checkpoint_minutes: float = 2.0,
) -> None:
    train = read_episodes(episodes)[: settings.examples]
    examples = load_prompter(subject, train[0].instruction).encode(train)
    from_scratch = subject.random_seed is not None
    dtype = compute_dtype(subject.loading.precision)
    # Weights that are trained stay in fp32, whatever the precision of the computation.
    model = saved = load_model(subject, torch.float32 if from_scratch else dtype)
    if not from_scratch:
        torch.manual_seed(seed)
        saved = add_lora(model, settings)
        origin, config = read_record(subject.record).weights, saved.peft_config["default"]
        config.base_model_name_or_path, config.revision = origin.source, origin.commit
        config.target_modules = sorted(config.target_modules)  # a set would vary the saved bytes

    def export(step: int | None) -> None:
        options = {} if from_scratch else {"save_embedding_layers": False}
        saved.save_pretrained(weights_folder(out, step), **options)

    trainer = Trainer(model, settings, dtype)
    if (out / RESUME).exists():
        trainer.load(out / RESUME)
        print(f"resuming after step {len(trainer.losses)}")
    steps = schedule.batches([len(example.prompt) for example in examples], settings, seed)
    last_saved = time.monotonic()
    bar = progress(range(len(trainer.losses), len(steps)), "training steps")
    for step in pausable(bar, lambda: trainer.save(out / RESUME)):
        torch.manual_seed(seed * len(steps) + step)  # so that dropout needs no saved state
        trainer.step(
            [examples[i] for i in steps[step]], schedule.learning_rate(step, len(steps), settings)
        )
        recent = trainer.losses[-20:]
        bar.set_postfix(loss=f"{sum(recent) / len(recent):.3f}", refresh=False)
        if step + 1 in settings.checkpoints:
            export(step + 1)
        if time.monotonic() - last_saved >= 60 * checkpoint_minutes:
            trainer.save(out / RESUME)
            last_saved = time.monotonic()
    export(None)
    pd.DataFrame({"step": range(1, len(steps) + 1), "loss": trainer.losses}).to_csv(
        out / LOSS, index=False
    )
