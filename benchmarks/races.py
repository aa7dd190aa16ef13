"""Each costly stage, and the usual way to write it. Every side returns its result as a tensor."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers

from worldprobe.config import Activations, Dataset, Finetune, Icl, Origin, Probe
from worldprobe.data.episodes import Episode, read_episodes, synthesize
from worldprobe.data.subject import Subject
from worldprobe.devices import compute_dtype, device
from worldprobe.lm.activations import extract
from worldprobe.lm.batches import padded
from worldprobe.lm.decoding import decode, stop_ids, stopping_rule
from worldprobe.lm.fetch import fetch_model
from worldprobe.lm.finetune import Trainer, add_lora
from worldprobe.lm.loading import load_model
from worldprobe.lm.prompts import Prompter, load_prompter
from worldprobe.probes import network
from worldprobe.probes.features import Features, Vectors
from worldprobe.probes.targets import Targets
from worldprobe.probes.training import fit

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EPISODES, BATCH, LAYER = 16, 8, 25
Side = Callable[[], torch.Tensor]


@dataclass(frozen=True)
class Race:
    ours: Side
    baselines: dict[str, Side]


def _setting(folder: Path, short: bool, icl: bool) -> tuple[Any, Prompter, list[Episode]]:
    """The default study's problems: as it has them, or with the full instruction."""
    sizes: dict[str, Any] = {
        "containers": 3,
        "objects": (1, 2),
        "moved": (1, 1),
        "plan_length": (2, 4),
    }
    dataset = Dataset(
        **sizes, variants=("base",), wording="short" if short else "full", train=8, test=EPISODES
    )
    (folder / "train").mkdir()
    synthesize(folder / "train", dataset, "train")
    synthesize(folder, dataset, "test")
    fetch_model(folder, Origin(source=MODEL))
    subject = Subject(
        record=folder, icl=Icl() if icl and not short else None, demonstrations=folder / "train"
    )
    episodes = read_episodes(folder)
    return load_model(subject), load_prompter(subject, episodes[0]["instruction"]), episodes


def activations(folder: Path, short: bool) -> Race:
    import nnsight

    model, prompter, episodes = _setting(folder, short, icl=True)
    encoded = prompter.encode(episodes)
    texts = [e.prompt + e.answer for e in encoded]
    tokens = [
        [e.before(start) for start in episode["starts"]]
        for e, episode in zip(encoded, episodes, strict=True)
    ]
    traced = nnsight.NNsight(model)

    def ours() -> torch.Tensor:
        runs = sorted(
            extract(model, prompter, episodes, [LAYER], Activations()), key=lambda run: run[0]
        )
        return torch.cat(
            [rows[LAYER][: len(own)] for (_, rows), own in zip(runs, tokens, strict=True)]
        )

    @torch.no_grad()
    def passes(wanted: list[tuple[list[int], list[int]]]) -> torch.Tensor:
        rows = []
        for i in range(0, len(wanted), BATCH):
            sequences, places = zip(*wanted[i : i + BATCH], strict=True)
            states = model.base_model(
                padded(sequences, model.device), output_hidden_states=True, use_cache=False
            ).hidden_states
            rows += [states[LAYER][row, own] for row, own in enumerate(places)]
        return torch.cat(rows)

    @torch.no_grad()
    def with_nnsight() -> torch.Tensor:
        rows = []
        for i in range(0, len(texts), BATCH):
            with traced.trace(
                padded(texts[i : i + BATCH], model.device), use_cache=False
            ) as tracer:
                states = traced.model.layers[LAYER].input.save()
                tracer.stop()
            rows += [states[row, own] for row, own in enumerate(tokens[i : i + BATCH])]
        return torch.cat(rows)

    by_episode = list(zip(texts, tokens, strict=True))
    by_state = [(ids[: token + 1], [token]) for ids, own in by_episode for token in own]
    return Race(
        ours,
        {
            "per-state": lambda: passes(by_state),
            "per-episode": lambda: passes(by_episode),
            "nnsight": with_nnsight,
        },
    )


def plan(folder: Path, short: bool) -> Race:
    model, prompter, episodes = _setting(folder, short, icl=True)
    prompts, limit = [e.prompt for e in prompter.encode(episodes)], 40
    finished = stopping_rule(model, prompter, episodes[0]["stop"])

    def ours() -> torch.Tensor:
        return padded(decode(model, prompts, finished, limit, EPISODES), model.device).flatten()

    def generate() -> torch.Tensor:
        ids = padded(prompts, model.device, left=True)
        mask = padded([[1] * len(prompt) for prompt in prompts], model.device, left=True)
        ends = {
            "eos_token_id": list(stop_ids(model, prompter)),
            "stop_strings": episodes[0]["stop"],
            "tokenizer": prompter.tokenizer,
        }
        result = model.generate(
            ids, attention_mask=mask, max_new_tokens=limit, do_sample=False, pad_token_id=0, **ends
        )
        return torch.as_tensor(result[:, ids.shape[1] :].flatten())

    return Race(ours, {"generate": generate})


def finetune(folder: Path, short: bool) -> Race:
    """Two steps from the same adapter. The result is the loss of each."""
    model, prompter, episodes = _setting(folder, short, icl=False)
    examples, settings = prompter.encode(episodes), Finetune(batch_size=BATCH)
    adapted = add_lora(model, settings)
    start = {name: p.detach().clone() for name, p in model.named_parameters() if p.requires_grad}

    def ours() -> torch.Tensor:
        model.load_state_dict(start, strict=False)
        trainer = Trainer(model, settings, compute_dtype())
        for i in range(0, len(examples), BATCH):
            trainer.step(examples[i : i + BATCH], settings.learning_rate)
        return torch.tensor(trainer.losses)

    def usual() -> torch.Tensor:
        model.load_state_dict(start, strict=False)
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=BATCH,
            num_train_epochs=1,
            learning_rate=settings.learning_rate,
            lr_scheduler_type="constant",
            train_sampling_strategy="sequential",
            bf16=compute_dtype() == torch.bfloat16,
            use_cpu=device().type == "cpu",
            logging_steps=1,
            save_strategy="no",
        )
        data = [
            {"input_ids": e.prompt + e.answer, "labels": [-100] * len(e.prompt) + e.answer}
            for e in examples
        ]
        trainer = transformers.Trainer(
            adapted, arguments, transformers.DataCollatorForSeq2Seq(prompter.tokenizer), data
        )
        trainer.train()
        return torch.tensor(
            [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
        )

    return Race(ours, {"trainer": usual})


def probes(folder: Path, short: bool) -> Race:
    """One epoch of a choice among 5, at the paper's width. The result is the held-out logits."""
    rng, train, size, width = np.random.default_rng(0), 1280, 576, 8600
    splits = pd.DataFrame({"split": ["probe"] * train + ["validation"] * 32 + ["test"] * 32})
    n = len(splits)
    h, e = (
        rng.standard_normal((n, size), np.float32),
        rng.standard_normal((n * 5, size), np.float32),
    )
    labels = np.einsum("nd,nkd->nk", h, e.reshape(n, 5, size)).argmax(1)
    truth = np.eye(5, dtype=bool)[labels][:, None]
    targets = Targets("choice", splits, [0], [list("abcde")] * n, truth, np.ones_like(truth))
    features = Features(Vectors(h, np.arange(n)), Vectors(e, np.arange(n * 5).reshape(n, 5)))

    def ours() -> torch.Tensor:
        [fitted] = fit(targets, features, Probe(epochs=1, seeds=(0,), standardize=False), width, 2)
        return torch.from_numpy(fitted.logits[:, 0]).log_softmax(1)

    def plain() -> torch.Tensor:
        start = network.initial_weights([size, width, 1], 3, [0])
        probe = torch.nn.Sequential(
            torch.nn.Linear(3 * size, width), torch.nn.ReLU(), torch.nn.Linear(width, 1)
        )
        values = (
            torch.cat(list(start["first"]), 1),
            start["bias0"][0, 0],
            start["weight1"][0].T,
            start["bias1"][0, 0],
        )
        probe.load_state_dict(dict(zip(probe.state_dict(), values, strict=True)))
        optimizer = torch.optim.Adam(probe.to(device()).parameters(), 1e-3)
        hs, es, ys = (
            torch.from_numpy(x).to(device()) for x in (h[:, None], e.reshape(n, 5, size), labels)
        )

        def logits(rows: Any) -> torch.Tensor:
            return torch.as_tensor(
                probe(
                    torch.cat([hs[rows] + es[rows], hs[rows] - es[rows], hs[rows] * es[rows]], 2)
                )[..., 0]
            )

        for rows in np.random.default_rng(0).permutation(train).reshape(-1, 64):
            torch.nn.functional.cross_entropy(logits(rows), ys[rows]).backward()
            optimizer.step()
            optimizer.zero_grad()
        return logits(slice(train, n)).detach().log_softmax(1)

    return Race(ours, {"plain": plain})
