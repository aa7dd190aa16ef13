"""The schema of every table that a study writes: its rows, and each column's type and meaning.

Tables are built, read back and documented from these declarations, and from nothing else.
"""

from typing import Literal, NamedTuple


class Column(NamedTuple):
    """One column of a table, or several that are described together."""

    names: tuple[str, ...]
    dtype: Literal["str", "Int64", "float64", "boolean"]
    meaning: str
    has_interval: bool = False
    """Whether each name `x` is followed by `x_low` and `x_high`, which bound its 95% interval."""


class Schema(NamedTuple):
    """A table's columns, in their order."""

    row: str
    """What the table has a row for."""
    columns: tuple[Column, ...]
    is_by_model: bool = True
    """Whether the columns `MODEL` come first."""

    @property
    def own_dtypes(self) -> dict[str, str]:
        """The type of each column after those of `MODEL`."""
        return {
            f"{name}{end}": column.dtype
            for column in self.columns
            for name in column.names
            for end in (("", "_low", "_high") if column.has_interval else ("",))
        }

    @property
    def dtypes(self) -> dict[str, str]:
        """The type of every column."""
        return (MODEL.own_dtypes if self.is_by_model else {}) | self.own_dtypes


def _text(names: str, meaning: str) -> Column:
    return Column(tuple(names.split()), "str", meaning)


def _whole(names: str, meaning: str) -> Column:
    return Column(tuple(names.split()), "Int64", meaning)


def _flag(names: str, meaning: str) -> Column:
    return Column(tuple(names.split()), "boolean", meaning)


def _number(names: str, meaning: str) -> Column:
    return Column(tuple(names.split()), "float64", meaning)


def _estimate(names: str, meaning: str) -> Column:
    return Column(tuple(names.split()), "float64", meaning, has_interval=True)


MODEL = Schema(
    "set of weights",
    (
        _text("experiment", "the experiment's name"),
        _text("dataset train_on", "the dataset that is probed, and the one that is trained on"),
        _text("model adaptation", "the model's name in the config, and how it was adapted"),
        _whole("step", "the training step of a checkpoint, and else empty"),
        _whole("seed", "the seed of training or of random weights, and else empty"),
    ),
    is_by_model=False,
)
"""The columns that name one model."""

_PREDICATE = _text("predicate", "the fact that is read")
_GLOSS = _text("gloss", "the fact in words")
_ANSWERS = (
    _estimate(
        "legal",
        "the share of plans whose actions are all permitted, and that have one unless the goal is met",
    ),
    _estimate("success", "the share of right answers; a plan must be legal and end in the goal"),
    _estimate(
        "optimal",
        "the share of plans that succeed and are shortest, or cheapest where actions have costs",
    ),
)
_SOURCE = _text("source", "`state`, `entity` or `both`")
_READING = (
    _whole("layer", "the layer that is read"),
    _text("reader", "`linear` or `paper`"),
    _text("control", "the control that is strongest on validation"),
    _estimate("net_recovery", "the share of the room above that control which the reader gains"),
)
_NEAR_CEILING = _flag("near_ceiling", "whether the strongest control leaves no room to measure in")
_READERS_SCORES = (
    _estimate("score", "the reader's score"),
    _number("control_score", "the control's score, or that of guessing where it is higher"),
    _NEAR_CEILING,
    _number(
        "mean_squared_error control_mean_squared_error",
        "for a number, the two errors in its own units",
    ),
)
_SENSITIVITY = _whole(
    "sensitivity", "for `not found`, the smallest share of the variance at which a plant is held"
)
_IMPLIED_BY = _text("implied_by", "for `implied`, the predicates that explain this one")
_CASES = _whole("cases", "the test units that have the rarest class or slot")
_VERDICT_ON_STATE = (
    _text("verdict", "that of verdicts.csv for the source `state`"),
    _SENSITIVITY,
    _IMPLIED_BY,
)
_FINDING = (
    _number(
        "score",
        "exact match for sets, macro-F1 for classes, accuracy for choices, R² for numbers; the "
        "mean over slots and the probe's seeds",
    ),
    _number(
        "random",
        "the expected score of guessing by the training frequencies, or uniformly for a choice",
    ),
    _estimate("recovery", "the paper's rate: max(score - random, 0) / (100 - random)"),
    _estimate("net_recovery", "the same over the greater of `baseline` and `random`"),
    _whole("seeds", "how many seeds the probe was trained with"),
    _number("sd", "the standard deviation of the recovery over those seeds"),
    _number(
        "per_candidate",
        "the share of candidates judged rightly, which is kinder to large sets than exact match",
    ),
    _text("baseline_name", "the control that never sees h_t and is strongest on validation"),
    _number("baseline baseline_recovery", "that control's score, and its recovery"),
    _NEAR_CEILING,
)
_PROBE = (
    _PREDICATE,
    _whole("layer", "the layer that is read"),
    _text("embedding", "the candidates' embedding: `word`, `contextual` or `none`"),
    *_FINDING,
    _text("inputs", "`state` for the probe proper, and else the control's name"),
    _whole("width depth", "the probe's shape"),
    _text("kind levels", "the predicate's kind, and the abstractions that it belongs to"),
    _number("validation_recovery", "the recovery on validation"),
    _number("embedding_recovery", "the recovery of the same probe without h_t"),
    _estimate(
        "bits",
        "how far h_t lowers a slot's calibrated cross-entropy below that of the embedding alone "
        "(Hewitt et al. 2021), or for a class below that of its frequencies",
    ),
    _estimate(
        "selectivity",
        "with `probe.control_task`, the score's margin over `random`, less that margin on labels "
        "which a word fixes at random (after Hewitt and Liang 2019)",
    ),
)
_FACT = _text("fact", "the fact that is edited")
_CEILING = _estimate(
    "ceiling", "how often the model gives the edited problem's action on the edited text itself"
)

PLANNING = {
    "planning": Schema(
        "model",
        (
            _text("split", "the split that is answered"),
            _whole("episodes", "its problems"),
            *_ANSWERS,
            _number(
                "legal_actions",
                "the share of actions that come before an answer's first illegal one",
            ),
            _number(
                "cut_off", "the share of answers that reached a token limit, or whose trace did"
            ),
            _number(
                "seen_structures",
                "the share of problems that occur in training up to names; empty for a world "
                "without `structure`",
            ),
            _number("unreadable", "the share of answers that fail as `unreadable` in failures.csv"),
            _whole(
                "structures", "how many of the problems differ in more than names; empty likewise"
            ),
            _number("chance", "the success of guessing, where the task defines it"),
            _number(
                "legal_sd success_sd optimal_sd", "the standard deviations over the training seeds"
            ),
            _whole("samples", "the answers to each problem, over which all shares are taken"),
            _text(
                "thinking",
                "how the model was led to reason: by its `template`, by an `instruction`, or `off`",
            ),
            _number("trace_tokens", "the mean length of its reasoning, in tokens"),
            _number("trace_cut_off", "the share of traces that reached `plan.max_trace_tokens`"),
        ),
    ),
    "lengths": Schema(
        "length of the optimal plan, in the scored split or in training",
        (
            _whole("length episodes", "the length, and the scored problems that have it"),
            _whole(
                "train_episodes",
                "the training problems that have it, with those of the `curriculum`; empty for a "
                "model that the study did not train",
            ),
            *_ANSWERS,
        ),
    ),
    "failures": Schema(
        "kind of failure",
        (
            _text(
                "failure",
                "`unreadable`, `cut off` or `wrong answer`; for plans the last is `illegal "
                "action` or `goal not reached`",
            ),
            _whole("answers", "how many answers fail so"),
            _estimate("share", "their share of all answers"),
        ),
    ),
    "loss": Schema(
        "training step",
        (
            _whole("training_step", "counted from 1"),
            _number("loss", "that step's mean loss, in nats"),
        ),
    ),
    "overlap": Schema(
        "pair of splits",
        (
            _text("dataset split other_dataset other_split", "the two splits"),
            _whole("shared", "the problems that they have in common"),
        ),
        is_by_model=False,
    ),
}
"""The tables that need no activations."""

PROBING = {
    "verdicts": Schema(
        "predicate and source",
        (
            _PREDICATE,
            _SOURCE,
            _text(
                "verdict", "`held`, `partly held`, `implied`, `not found`, or why none can be given"
            ),
            *_READING,
            _SENSITIVITY,
            *_READERS_SCORES,
            _IMPLIED_BY,
            _CASES,
            _text("remedy", "where nothing is decided, the cause and what would help"),
            _GLOSS,
        ),
    ),
    "depth": Schema(
        "predicate, source, reader and layer",
        (_PREDICATE, _SOURCE, *_READING, *_READERS_SCORES, _GLOSS),
    ),
    "probes": Schema(
        "trained probe or control",
        (*_PROBE, _flag("selected", "whether recovery.csv reports this probe"), _GLOSS),
    ),
    "recovery": Schema(
        "predicate, with the paper's probe",
        (
            *_PROBE,
            _estimate(
                "linear",
                "the recovery of the linear reader, at the probe's layer and from its source",
            ),
            _estimate(
                "implied",
                "the recovery from the true values of all other predicates, which is usually high "
                "and is no control",
            ),
            _CASES,
            *_VERDICT_ON_STATE,
            _GLOSS,
        ),
    ),
    "abstractions": Schema(
        "abstraction",
        (
            _text("abstraction", "`raw`, `world`, `q` or `pi`"),
            _estimate("recovery net_recovery", "the plain means over its predicates"),
            _number("sd", "the standard deviation of the recovery over the probes' seeds"),
            _text("predicates net_predicates", "the predicates in each mean"),
        ),
    ),
    "differences": Schema(
        "paired comparison",
        (
            _text("quantity versus", "what is compared, and with which adaptation or abstractions"),
            _estimate(
                "difference net_difference", "the difference, and that of the net recoveries"
            ),
        ),
    ),
    "leads": Schema(
        "choice of embedding and of predicates",
        (
            _text("embedding predicates", "the two choices"),
            _estimate("lead net_lead", "the mean of q and pi, less that of raw and world"),
            _text(
                "goal_predicates general_predicates net_goal_predicates net_general_predicates",
                "the predicates on each side",
            ),
            _whole("layer", "the layer that is read"),
        ),
    ),
}
"""The tables of every study that is probed."""

BREAKDOWNS = {
    "breakdowns": Schema(
        "predicate and group, with `report.breakdowns`",
        (
            _PREDICATE,
            _text("by group", "what is broken down by, and its value"),
            _whole("episodes", "the test episodes in the group"),
            *_FINDING,
        ),
    ),
}

REASONING = {
    "reasoning": Schema(
        "predicate and point of the trace, with the site `reasoning`",
        (
            _text("predicate", "a fact of the problem, or `final_answer`"),
            _whole("progress", "the share of the trace's words that has been written"),
            _whole("traces", "the finished test traces in which the fact applies"),
            _text("verdict", "as in verdicts.csv"),
            *_READING,
            _SENSITIVITY,
            *_READERS_SCORES,
            _number("text_score", "the score of the control `text`, which reads the trace so far"),
            _flag("written", "whether that control alone leaves no room to measure in"),
            _CASES,
            _text("remedy", "where nothing is decided, the cause and what would help"),
            _GLOSS,
        ),
    ),
}

CAUSAL = {
    "interventions": Schema(
        "fact, method, site, layer and control",
        (
            _FACT,
            _text("method site", "how and where the states are changed"),
            _whole("layer", "the layer that is changed"),
            _text("control", "the control, or empty for the test itself"),
            _whole("pairs", "the pairs on which outcomes are counted"),
            _CEILING,
            _estimate(
                "edited base source other",
                "the shares in which the model gives the edited problem's action, the base's, "
                "that of the test's source, or none of these",
            ),
            _estimate(
                "shift",
                "the mean change in the log-odds of the edited action against the base's, where "
                "100 is the change that the edited text gives. It is taken over all pairs, and is "
                "empty unless the edited text surely raises those log-odds",
            ),
            _estimate(
                "decodable",
                "how often a linear probe here picks the true one of a pair's two values; chance is 50",
            ),
            _estimate("left", "the same after `erase`, for a fresh probe"),
            _number(
                "validation_effect",
                "the effect minus that of `random`, on half as many pairs of the validation split",
            ),
            _flag(
                "selected",
                "whether this layer is the best on validation for its method and site. If the "
                "model solves under 20 pairs, the shift chooses",
            ),
            _text("verdict reason", "the verdict on a test, and its grounds"),
        ),
    ),
    "ceilings": Schema(
        "fact, over all pairs and for each length of the edited plan",
        (
            _FACT,
            _whole("plan_length pairs", "the length, or empty for all, and the pairs that have it"),
            _CEILING,
            _estimate("unedited", "how often the model is right on the base's text"),
            _whole("tested", "the pairs on which it is right for both texts"),
            _whole(
                "dropped_impossible dropped_no_contrast dropped_unaligned",
                "the edits that gave no pair, by their cause",
            ),
        ),
    ),
    "sites": Schema(
        "predicate, site and layer, with the paper's probe",
        (_text("site", "the tokens that are read"), *_PROBE, *_VERDICT_ON_STATE),
    ),
}
"""The tables of a study with `interventions` or `activations.sites`."""

SCHEMAS = PLANNING | PROBING | BREAKDOWNS | REASONING | CAUSAL
