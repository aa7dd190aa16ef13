"""One model of a finished study: its labels, activations and probes, and interventions on it."""

import json
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import chdir
from functools import cached_property, partial
from typing import Any, Literal

import pandas as pd
import torch
from pydantic import ValidationError

from worldprobe.analysis.intervals import units_of
from worldprobe.analysis.interventions import model_rows
from worldprobe.config import PROBED_SPLITS, Activations, Dataset, Interventions, Plan
from worldprobe.data.pairs import Pair, Pairing
from worldprobe.data.problems import check_problem
from worldprobe.data.tasks.catalogue import load_task
from worldprobe.data.tasks.planning import make_episode
from worldprobe.errors import InputError, in_words, unknown
from worldprobe.formats.arms import Arm
from worldprobe.formats.dumps import Dump, Floats
from worldprobe.formats.episodes import Episode, read_episodes
from worldprobe.formats.labels import LABELS, column, read_declarations
from worldprobe.formats.models import read_record, resolve_layers
from worldprobe.formats.probes import reported_designs
from worldprobe.formats.schemas import SCHEMAS
from worldprobe.formats.tables import frame
from worldprobe.formats.trials import DROPS, Drop, as_frames
from worldprobe.lm.interventions.encoding import alignment
from worldprobe.lm.interventions.intervener import Intervener
from worldprobe.lm.interventions.methods import Fitted, Source, Transfer
from worldprobe.lm.loading import LanguageModel, load_model
from worldprobe.lm.prompts import Prompter, load_prompter, load_tokenizer
from worldprobe.lm.running.activations import extract, rows_of, word_embeddings
from worldprobe.lm.running.answering import Answerer, token_limits
from worldprobe.lm.running.batches import batching
from worldprobe.lm.running.continuations import score_questions
from worldprobe.pipeline.finished import FinishedStudy
from worldprobe.probes.trained import Probe
from worldprobe.worlds import Problem, World
from worldprobe.worlds.relations import members

Sites = str | Sequence[str] | None
Layers = str | float | Sequence[float] | None


class Run:
    """One model, with its labels, activations and probes. `Study.run` makes it."""

    def __init__(self, study: FinishedStudy, arm: Arm, index: int, recovery: pd.DataFrame) -> None:
        self._study, self._root, self._stored = study, study.root, study.folder
        self._arm, self._run = arm, arm.runs[index]
        self._reported = reported_designs(recovery)
        self._dataset = Dataset.model_validate(arm.wording)
        self._fitted: dict[Interventions, Fitted] = {}

    @cached_property
    def _world(self) -> World[Any]:
        with chdir(self._root):
            task = load_task(self._arm.world)
        if task.world is None:
            raise InputError(
                f"{task.name} has no problems to pose; use `labels`, `activations` and `probe`"
            )
        return task.world

    @cached_property
    def _model(self) -> LanguageModel:
        self._study.require_model(self._run.subject.record)
        if self._run.subject.tuned:
            self._stored(self._run.subject.tuned)
        with chdir(self._root):
            return load_model(self._run.subject)

    def _prompter(self, episode: Episode) -> Prompter:
        with chdir(self._root):
            return load_prompter(self._run.subject, episode.instruction)

    def _episode(self, problem: Problem) -> Episode:
        checked = check_problem(problem, self._world)[1]
        episode = make_episode(self._world, checked, self._dataset, "new")
        if not episode.plan:
            raise InputError("a problem is solved already, and final states are never probed")
        return episode

    def model(self) -> LanguageModel:
        """The model of transformers, with any adapter. It is loaded once, and the other methods use it."""
        return self._model

    def tokenizer(self) -> Any:
        """The model's tokenizer, from transformers."""
        with chdir(self._root):
            return load_tokenizer(self._run.subject)

    def prompt(self, problem: Problem) -> list[int]:
        """The tokens that the model is given, with the instruction and any demonstrations.

        Args:
            problem: A problem in the format of docs/own-problems.md, which may have a `history`.
        """
        episode = self._episode(problem)
        return self._prompter(episode).encode([episode])[0].prompt

    def labels(self) -> pd.DataFrame:
        """A row for each state: `split`, `episode`, `step`, and each predicate's list of slots."""
        folder = self._stored(self._run.labels)
        table = pd.read_parquet(folder / LABELS)
        values = {p.name: table[column(p.name)].map(json.loads) for p in read_declarations(folder)}
        return table[["split", "episode", "step"]].assign(**values)

    def activations(self, layer: int | None = None) -> tuple[pd.DataFrame, Floats]:
        """The stored hidden states: a table that describes each row, and the rows (rows, width).

        Args:
            layer: An index into `hidden_states`. The default is the layer that recovery.csv reports.
        """
        dump = Dump([self._stored(shard) for shard in self._run.activations])
        if layer is None:
            layer = next((design.layer for design in self._reported.values()), dump.layers[0])
        if layer not in dump.layers:
            raise InputError(f"layer {layer} was not dumped; choose from {dump.layers}")
        return dump.index, dump.layer(layer)

    def probe(self, predicate: str, seed: int = 0) -> Probe:
        """The probe that recovery.csv reports.

        Args:
            predicate: The name of a probed predicate.
            seed: One of `probe.seeds`.
        """
        if predicate not in self._reported:
            raise unknown("probed predicate", predicate, self._reported)
        return Probe(self._stored(self._run.probes), self._reported[predicate], seed)

    def predict(
        self, predicate: str, problems: Sequence[Problem], seed: int = 0
    ) -> list[dict[int, Any]]:
        """Runs the model on new problems, and gives what the probe reads after their histories.

        Args:
            predicate: The name of a probed predicate.
            problems: Problems in the format of docs/own-problems.md.
            seed: One of `probe.seeds`.
        """
        probe = self.probe(predicate, seed)
        declared = {p.name: p for p in read_declarations(self._root / self._run.probes)}[predicate]
        role = declared.position if self._arm.after_verb else "state"
        settings = Activations(sweep=False, after_verb=self._arm.after_verb)
        episodes = [self._episode(problem) for problem in problems]
        if not episodes:
            return []
        world, model, prompter = self._world, self._model, self._prompter(episodes[0])
        predictions = []
        for episode, encoded in zip(episodes, prompter.encode(episodes), strict=True):
            [(_, states)] = extract(model, prompter, [episode], [probe.layer], settings)
            rows = list(
                zip(rows_of(episode, encoded, settings), states[probe.layer].numpy(), strict=True)
            )
            h = next(vector for row, vector in rows if (row.role, row.step) == (role, 0))
            start = world.start(json.loads(episode.problem))
            names = world.entities(start).get(declared.candidates or "", ())
            named = {member for name in names for member in members(name)}
            vectors = {
                row.name: word_embeddings(model, [row.word])[0]
                if probe.embedding == "word"
                else vector
                for row, vector in rows
                if row.name in named
            }
            candidates = {name: [vectors[member] for member in members(name)] for name in names}
            predictions.append(probe.predict(h, candidates))
        return predictions

    def reason(self, episode: str, trace: str = "") -> dict[str, Any]:
        """Has the model reason about a test problem, going on from a beginning that you give.

        Edit a state that a trace has written down, and see whether the answer follows. Decoding is
        greedy, within the default token limits.

        Args:
            episode: The name of a test episode, such as `test-0`.
            trace: The start of the reasoning, with the space that the model would write before it.

        Returns:
            The whole `trace`, the `answer`, whether it was `cut_off`, and its `success` on the
            problem as it is.
        """
        episodes = {e.episode: e for e in read_episodes(self._stored(self._arm.episodes["test"]))}
        if episode not in episodes:
            raise unknown("test episode", episode, episodes)
        with chdir(self._root):
            task = load_task(self._arm.world)
            prompter = load_prompter(self._run.subject, episodes[episode].instruction, thinks=True)
        if not task.scores_answers:
            raise InputError(f"{task.name} has no problems to reason about")
        posed, pieces = episodes[episode], batching(self._model, Plan())
        [encoded] = prompter.encode_texts([(prompter.problem(posed), trace)])
        given = encoded.answer[: bisect_right(encoded.answer_ends, len(trace))] if trace else []
        prompt, limits = encoded.prompt + given, token_limits(Plan(), prompter, [posed])
        limits = limits._replace(trace=max(limits.trace - len(given), 1))
        prompter.require_fit(len(prompt) + limits.total, "your trace and its new tokens")
        answerer = Answerer(self._model, prompter, [prompt], posed.stop, limits, pieces)
        [written] = answerer.write([prompt])
        answer = answerer.answer(episode, 0, written._replace(trace=given + written.trace))
        judged = task.judge(posed, answer)
        return {name: getattr(judged, name) for name in ("trace", "answer", "cut_off", "success")}

    def _intervener(
        self, episode: Episode, custom: Transfer | None = None, **given: object
    ) -> Intervener[Pairing]:
        """`given` has settings of `interventions`, where None stands for the default."""
        try:
            settings = Interventions.model_validate(
                {k: v for k, v in given.items() if v is not None}
            )
        except ValidationError as error:
            raise in_words(error) from None
        blocks = read_record(self._root / self._run.subject.record).blocks
        layers = resolve_layers(settings.layers, blocks, "layers")
        prompter = self._prompter(episode)
        return Intervener(
            lambda: partial(score_questions, self._model),
            prompter,
            Pairing(self._world, self._dataset, partial(alignment, prompter, settings.sites)),
            settings,
            layers,
            custom,
        )

    def patch(
        self, problem: Problem, edited: Problem, sites: Sites = None, layers: Layers = None
    ) -> pd.DataFrame:
        """Copies states from the edited problem's run into the problem's, a site and layer at a time.

        Args:
            problem: A problem in the format of docs/own-problems.md, which may have a `history`.
            edited: The same problem with one fact changed, so that another action is right.
            sites: Where to intervene, as in the config's `interventions.sites`, with its default.
            layers: The layers to try, as in `interventions.layers`, with its default.
        """
        base = self._episode(problem)
        intervener = self._intervener(base, methods="patch", sites=sites, layers=layers)
        pair = intervener.pairing.pair(base, json.loads(self._episode(edited).problem))
        if not isinstance(pair, Pair):
            raise InputError(f"the two problems make no pair: {DROPS[pair]}")
        return _details(intervener, pair, Fitted())

    def erase(
        self,
        problem: Problem,
        fact: str,
        sites: Sites = None,
        layers: Layers = None,
        pairs: int | None = None,
    ) -> pd.DataFrame:
        """Erases a fact's linear code from the problem's run, a site and layer at a time.

        Args:
            problem: A problem in the format of docs/own-problems.md, which may have a `history`.
            fact: A predicate that the world can edit.
            sites: Where to intervene, as in the config's `interventions.sites`, with its default.
            layers: The layers to try, as in `interventions.layers`, with its default.
            pairs: The pairs of the probe split that each eraser is fitted on, in the first call
                with these settings. The default is that of `interventions.pairs`.
        """
        base = self._episode(problem)
        intervener = self._intervener(
            base, facts=fact, methods="erase", sites=sites, layers=layers, pairs=pairs
        )
        _, dropped, pair = intervener.pairing.draw(base, fact)
        if pair is None:
            raise _no_pair(fact, "this problem", dropped)
        if intervener.settings not in self._fitted:
            fitted = intervener.fit(read_episodes(self._stored(self._arm.episodes["probe"])), fact)
            if not fitted.codes:
                raise InputError(f"too few pairs of the probe split differ in {fact} to erase it")
            self._fitted[intervener.settings] = fitted
        return _details(intervener, pair, self._fitted[intervener.settings])

    def intervene(
        self,
        edit: Callable[[torch.Tensor, Source], Any],
        fact: str,
        sites: Sites = None,
        layers: Layers = None,
        pairs: int | None = None,
        source: Literal["other", "edited"] = "other",
    ) -> pd.DataFrame:
        """Scores your own edit of the hidden states, with the study's pairs and the usual controls.

        Args:
            edit: It is called as `edit(states, source)`, and should give the base's states the
                source's value of the fact. `states` is a (tokens, hidden) float32 tensor on the
                processor. `source` has `states` of the same shape, its `value` of the fact, the
                `site` and the `layer`. The result is a tensor or an array of that shape.
            fact: A predicate that the world can edit.
            sites: Where to intervene, as in the config's `interventions.sites`.
            layers: The layers to intervene in, as in `interventions.layers`.
            pairs: How many pairs of the test split to score.
            source: With `other`, it is another problem that has the edited value and a third
                action, as for `swap`. With `edited`, it is the edited problem itself, as for
                `patch`, and the verdict is at best `passes through`.

        Returns:
            The rows that interventions.csv would have, without the columns that name the model
            and the method.
        """
        if not callable(edit):
            raise InputError(f"`edit` must be a function of (states, source), not {edit!r:.60}")
        methods = {"other": "swap", "edited": "patch"}
        if source not in methods:
            raise unknown("source", source, methods)
        folders = {split: self._stored(self._arm.episodes[split]) for split in PROBED_SPLITS}
        episodes = {split: read_episodes(folder) for split, folder in folders.items()}
        intervener = self._intervener(
            episodes["test"][0],
            partial(_checked, edit),
            facts=[fact],
            methods=methods[source],
            sites=sites,
            layers=layers,
            pairs=pairs,
        )
        results = as_frames(list(intervener.run(episodes, fact)))
        if results.behaviours.empty:
            raise _no_pair(fact, "any problem", list(results.dropped["reason"]))
        units = {split: units_of(folder) for split, folder in folders.items()}
        rows = model_rows(results, intervener.settings, intervener.layers, units)["interventions"]
        return frame(rows, SCHEMAS["interventions"].own_dtypes).drop(columns="method")


def _checked(
    edit: Callable[[torch.Tensor, Source], Any], states: torch.Tensor, source: Source
) -> torch.Tensor:
    """The result of a user's edit. It gets copies, so it is free to change them in place."""
    returned = edit(states.clone(), source._replace(states=source.states.clone()))
    wanted = f"`edit` must return states of shape {tuple(states.shape)}"
    try:
        edited = torch.as_tensor(returned).to(states)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"{wanted}, not {type(returned).__name__}") from None
    if edited.shape != states.shape:
        raise InputError(f"{wanted}, not {tuple(edited.shape)}")
    if not edited.isfinite().all():
        place = f"at the {source.site} in layer {source.layer}"
        raise InputError(f"`edit` returned states that are not finite {place}")
    return edited.clone()  # the function may write into the same buffer at its next call


def _no_pair(fact: str, problems: str, dropped: Sequence[Drop]) -> InputError:
    cause = DROPS[dropped[0]] if dropped else "the world offers none"
    return InputError(f"no edit of {fact} makes a pair with {problems}: {cause}")


def _details(intervener: Intervener[Pairing], pair: Pair, fitted: Fitted) -> pd.DataFrame:
    table = pd.DataFrame(intervener.details(pair, fitted)).astype({"layer": "Int64"})
    table.attrs = {
        "after": pair.shared,
        "base": pair.base.sentences,
        "edited": pair.edited.sentences,
    }
    return table
