"""The stage `finetune`: LoRA on given weights, or all weights from a random start."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile

import pandas as pd
import torch

from worldprobe.config import Finetune
from worldprobe.devices import compute_dtype
from worldprobe.formats.episodes import stream_episodes
from worldprobe.formats.models import read_record
from worldprobe.formats.subject import LOSS, Subject, weights_folder
from worldprobe.io.files import settle
from worldprobe.io.progress import progress
from worldprobe.lm.loading import LanguageModel, load_model
from worldprobe.lm.prompts import prompter_for
from worldprobe.lm.resuming import resumable
from worldprobe.lm.training import schedule
from worldprobe.lm.training.examples import Examples
from worldprobe.lm.training.lora import add_lora
from worldprobe.lm.training.trainer import Trainer

__all__ = ["Trainer", "finetune", "start_training"]
RESUME = "resume.safetensors"


def _export(model: LanguageModel, folder: Path, **options: bool) -> None:
    model.save_pretrained(folder, **options)
    for file in folder.iterdir():
        settle(file)


def start_training(
    subject: Subject, settings: Finetune, seed: int, rehearsal: Path | None = None
) -> tuple[Trainer, Callable[[Path], None]]:
    """The trainer before its first step, and a function that saves what it trains into a folder."""
    dtype = compute_dtype(subject.loading.precision)
    if subject.random_seed is not None:
        # Weights that are trained stay in fp32, whatever the precision of the computation.
        model = load_model(subject, torch.float32, rehearsal=rehearsal)
        return Trainer(model, settings, dtype), partial(_export, model)
    model = load_model(subject, dtype, trains=True, rehearsal=rehearsal)
    origin = read_record(subject.record).weights
    # peft writes this name into the adapter's config and README, in place of a path in the cache.
    model.name_or_path = model.config.name_or_path = origin.source
    torch.manual_seed(seed)
    adapted = add_lora(model, settings)
    config = adapted.peft_config["default"]
    config.revision = origin.commit
    config.target_modules = sorted(config.target_modules)  # a set would vary the saved bytes
    return Trainer(model, settings, dtype), partial(_export, adapted, save_embedding_layers=False)


def finetune(
    out: Path,
    subject: Subject,
    episodes: Path,
    settings: Finetune,
    seed: int,
    checkpoint_minutes: float = 2.0,
    rehearsal: Path | None = None,
) -> None:
    """Trains the model on the gold answers, and writes its weights and its loss at each step.

    Args:
        out: The job's folder. Training resumes from what an earlier job left there.
        subject: The model before training.
        episodes: The folder of the training split.
        settings: How to train.
        seed: It decides the adapter's start, the order of the batches and the dropout.
        checkpoint_minutes: How often the state is saved, in case the job is killed.
        rehearsal: The folder of the model's rehearsal, which says what the model supports.
    """
    prompter = prompter_for(subject, next(stream_episodes(episodes)))
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=out, prefix="resume.") as scratch:
        examples = Examples(prompter, islice(stream_episodes(episodes), settings.examples), scratch)
        trainer, export = start_training(subject, settings, seed, rehearsal)
        _train(out, trainer, export, examples, seed, checkpoint_minutes)


def _train(
    out: Path,
    trainer: Trainer,
    export: Callable[[Path], None],
    examples: Examples,
    seed: int,
    checkpoint_minutes: float,
) -> None:
    settings = trainer.settings
    if (out / RESUME).exists():
        trainer.load(out / RESUME)
        print(f"resuming after step {len(trainer.losses)}")
    steps = schedule.batches(examples.lengths, settings, seed, examples.lessons)
    bar = progress(range(len(trainer.losses), len(steps)), "training steps")
    for step in resumable(bar, lambda: trainer.save(out / RESUME), checkpoint_minutes):
        torch.manual_seed(seed * len(steps) + step)  # so that dropout needs no saved state
        trainer.step(
            [examples[i] for i in steps[step]], schedule.learning_rate(step, len(steps), settings)
        )
        recent = trainer.losses[-20:]
        bar.set_postfix(loss=f"{sum(recent) / len(recent):.3f}", refresh=False)
        if step + 1 in settings.checkpoints:
            export(weights_folder(out, step + 1))
    export(weights_folder(out))
    pd.DataFrame({"step": range(1, len(steps) + 1), "loss": trainer.losses}).to_csv(
        out / LOSS, index=False
    )
