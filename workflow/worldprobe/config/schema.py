"""The schema of a study's config: the one source of its defaults and of docs/config.md.

Each default is the value that we recommend, and may improve from one release to the next. Stored
work is found by the resolved values, whatever the defaults are: see `worldprobe.config.keys`.
"""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    JsonValue,
    NonNegativeFloat,
    model_validator,
)

from worldprobe.config.interventions import Interventions
from worldprobe.config.values import (
    Adaptation,
    Alias,
    Count,
    Episodes,
    Few,
    Kind,
    Layers,
    Location,
    Many,
    Natural,
    ProbedSite,
    Range,
    Rate,
    Section,
    Set,
    Share,
    Some,
    Split,
    Temperature,
)


class Sampling(Section, frozen=True):
    """Passed to the world's sampler, where set."""

    containers: Annotated[Count, Field(le=26)] | None = None
    """Containers in the row (5 if unset)."""
    grid: tuple[Few, Few] | None = None
    """Rows and columns of rooms, for `cook` (2 x 3 if unset)."""
    objects: Range[Annotated[Natural, Field(le=1000)]] | None = None
    """Objects in each container at the start (1 to 4 if unset)."""
    moved: Range[Few] | None = None
    """Objects that the goal changes (1 to 2 if unset)."""
    nouns: Count | None = None
    """Use only this many of the 100 frequent and of the 100 rare nouns."""
    letters: Literal["shuffled", "counted"] | None = None
    """Containers' letters: `shuffled` (if unset), or `counted` from the left."""
    colors: bool | None = None
    """Give every object a colour, in every variant."""


class Lesson(Sampling, frozen=True):
    """Easier problems, on which training starts. What is not set here is the dataset's."""

    share: Share
    """The lesson's share of `train`. Lessons are trained on first, in their order."""
    plan_length: Range[Few] | None = None
    """Actions of the optimal plan."""
    options: dict[str, JsonValue] | None = None
    """Further options for your own world's `sample`, in place of the dataset's."""


class Dataset(Sampling, frozen=True):
    world: Location = "gripper"
    """`gripper`, `cook`, `colorgripper`, `boxes`, `othello`, `permutations`, or a PDDL or Python file."""
    recorded: Location | None = None
    """In place of a world: a file of labelled texts or conversations. `adaptations` is then `none` if unset."""
    kinds: dict[str, Kind] = {}
    """For `recorded`: `class`, `set` or `number` for a label, where its values suggest another."""
    train_share: Annotated[Share, Field(lt=1)] | None = None
    """For `recorded`: the share of the groups to train models on (if unset, half if any is trained)."""
    templates: Location | None = None
    """For a PDDL domain: a YAML file with its wording, as PlanBench's are."""
    problems: Set[Location] = ()
    """For a PDDL domain: files, folders or patterns of problems, from which more are sampled."""
    train: Episodes = 3000
    """Episodes for fine-tuning and demonstrations."""
    probe: Episodes = 1000
    """Episodes for training probes."""
    validation: Episodes = 200
    """Episodes for every choice: epoch, layer, embedding, baseline."""
    test: Episodes = 200
    """Episodes for the reported scores."""
    files: dict[Split, Location] = {}
    """A file of problems for any split, in place of sampled ones. The whole file is used."""
    plan_length: Range[Few] = (1, 6)
    """Actions of the optimal plan. Each length has an equal share."""
    variants: Some[str] | None = None
    """Text variants, in equal shares (all if unset): `base`, `lexical`, `partial`, `history`."""
    wording: Literal["full", "short", "terse"] = "full"
    """`short` has a one-line instruction, no closing question, and answers like `Grab key.` In the
    paper's worlds `terse` also drops the instruction, lists the facts, and names containers by letters."""
    instruction: str | None = None
    """Your own instruction text. An empty string means none."""
    detours: Annotated[Share, Field(lt=1)] = 0.0
    """The chance, at each step of a gold plan, of a random legal action that is not optimal."""
    options: dict[str, JsonValue] = {}
    """Further options for your own world's `sample`. A PDDL domain has `effort`, `othello` has `size`."""
    seed: Natural = 0
    """Seeds the sampling."""
    curriculum: Annotated[tuple[Lesson, ...], Field(max_length=1000)] = ()

    @model_validator(mode="after")
    def _leaves_own_problems(self) -> Self:
        if round(sum(lesson.share for lesson in self.curriculum), 9) >= 1:
            raise ValueError("the shares of `curriculum` must add up to less than 1")
        return self

    @model_validator(mode="after")
    def _sets_each_option_once(self) -> Self:
        for name in Sampling.model_fields.keys() & self.options.keys():
            if getattr(self, name) is not None:
                raise ValueError(f"`{name}` is given both as a key and in `options`; remove one")
        return self

    def lessons(self) -> list[Self]:
        """The training split in parts: the dataset's own problems, and then each lesson's."""
        easier = [
            lesson.model_dump(exclude={"share"}, exclude_none=True)
            | {"train": int(round(lesson.share * self.train, 6)), "seed": self.seed + number}
            for number, lesson in enumerate(self.curriculum, 1)
        ]
        own = {"train": self.train - sum(change["train"] for change in easier)}
        return [self.model_copy(update=change) for change in (own, *easier)]

    def world_options(self) -> dict[str, Any]:
        """What the world's sampler is given."""
        return self.model_dump(include=set(Sampling.model_fields), exclude_none=True) | self.options


class Checkpoint(Section, frozen=True):
    source: Location | None = None
    """Replaces the model's `source`."""
    revision: str | None = None
    """Replaces the model's `revision`."""
    adapter: Location | None = None
    """Replaces the model's `adapter`."""


class Architecture(Section, frozen=True):
    """The size of a decoder that has no weights yet."""

    blocks: Few = 4
    """A model without a `source` has so many Transformer blocks."""
    width: Many = 128
    """The size of its hidden states, which is a multiple of 8 times `heads`."""
    heads: Few = 4
    """Its attention heads in each block."""
    context: Many = 2048
    """The most tokens that it takes in one text."""
    positions: Literal["rotary", "learned"] = "rotary"
    """`learned` suits texts in which a token's place has a meaning, as the turns of a game do."""

    @model_validator(mode="after")
    def _divides_among_heads(self) -> Self:
        if self.width % (8 * self.heads):
            raise ValueError(
                f"`width` must be a multiple of {8 * self.heads} for {self.heads} `heads`, "
                f"not {self.width}"
            )
        return self


class Origin(Section, frozen=True):
    source: Location | None = None
    """A Hugging Face id or a local folder, with safetensors weights. Give this or `shape`."""
    shape: Architecture | None = None
    revision: str | None = None
    """A branch, tag or commit on the Hub. It is resolved once, and then stays."""
    adapter: Location | None = None
    """An existing PEFT adapter to apply: a Hub id or a folder."""
    any_base: bool = False
    """Apply `adapter` even though it records another base model than `source`."""
    tokenizer: Location | None = None
    """Another tokenizer: a Hub id or a folder. Without one, a `shape` takes the task's own words."""
    trust_remote_code: bool = False
    """Allow the model's own Python code to run."""

    @property
    def takes_words(self) -> bool:
        """Whether the model's vocabulary is made from the words of its training split."""
        return bool(self.shape and not self.tokenizer)


class Loading(Section, frozen=True):
    chat_template: str | None = None
    """A Jinja template in place of the model's. An empty string means plain text."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 where the device computes in it, and else fp32."""
    quantization: Literal["none", "8bit", "4bit"] = "none"
    """Load through bitsandbytes. It does not apply to `scratch` and `untrained`."""


class Model(Origin, Loading, frozen=True):
    checkpoints: dict[Natural, Checkpoint] = {}
    """A series of checkpoints by training step. Each one is evaluated and probed."""
    gpus: Natural = 1
    """GPUs for each of this model's jobs. With several, the blocks are spread over them."""

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if not (self.source or self.shape):
            raise ValueError("needs a `source`, or a `shape` to train from scratch")
        for name in ("source", "revision", "adapter", "checkpoints"):
            if self.shape and getattr(self, name):
                raise ValueError(f"a model with a `shape` has no weights, so remove `{name}`")
        return self


class Training(Section, frozen=True):
    learning_rate: Rate = 1e-3
    """The peak learning rate."""
    optimizer: Literal["adamw", "muon"] = "adamw"
    """`muon` orthogonalises the updates of weight matrices, at AdamW's scale."""
    batch_size: Count = 8
    """Examples in one optimiser step."""
    accumulation: Count = 1
    """Run each batch in this many parts, to save memory."""
    epochs: Many = 1
    """Passes over the examples."""
    examples: Count | None = None
    """Use only the first so many training episodes. It may not exceed the dataset's `train`."""
    warmup: Share = 0.03
    """The share of the steps over which the learning rate rises."""
    decay: Share = 0.3
    """The share of the steps, at the end, over which it falls to zero."""
    gradient_checkpointing: bool = False
    """Recompute activations in the backward pass, to save memory."""
    checkpoints: Set[Count] = ()
    """Steps whose weights are also kept, evaluated and probed."""
    seeds: Some[Natural] = (0,)
    """One model is trained for each."""


class Finetune(Training, frozen=True):
    learning_rate: Rate = 5e-4
    """The peak learning rate."""
    optimizer: Literal["adamw", "muon"] = "muon"
    """`muon` orthogonalises the updates of weight matrices, at AdamW's scale."""
    batch_size: Count = 4
    """Examples in one optimiser step."""
    rank: Many = 32
    """LoRA's rank, on every linear layer of the blocks."""
    alpha: Rate = 64.0
    """LoRA's scaling factor."""
    dropout: Annotated[Share, Field(lt=1)] = 0.0
    """LoRA's dropout."""


class Icl(Section, frozen=True):
    demonstrations: Natural = 2
    """Solved problems from the training split, before every prompt."""
    seed: Natural = 0
    """Chooses the demonstrations."""


class Plan(Section, frozen=True):
    split: Literal["test", "validation"] = "test"
    """The split that planning.csv scores. Use `validation` while you tune."""
    max_new_tokens: Many | None = None
    """An answer is cut off after this many tokens. If unset, the limit follows from the gold answers."""
    thinking: bool | None = None
    """Reason before answering. If unset, `icl` and `none` do so where the chat template does, and
    every model does with the site `reasoning` or on a task that has traces."""
    max_trace_tokens: Many | None = None
    """Reasoning is cut off after this many tokens (if unset, 4,096 or what the context leaves)."""
    temperature: Temperature = 0.0
    """0 takes the likeliest token. Above 0 the tokens are drawn, with fixed seeds."""
    samples: Few = 1
    """Answers to each problem, which need a `temperature`. Intervals treat them as one group."""
    batch_size: Count | None = None
    """Episodes decoded together. If unset, the rehearsal chooses; under `8bit` it is then 16."""
    shards: Few = 1
    """Jobs to share the episodes among."""


class Activations(Section, frozen=True):
    layers: Layers = (-6,)
    """Indices into `hidden_states` (0 is the embeddings), fractions of the depth, or `all`."""
    sweep: bool = True
    """Also keep the state at every layer, and the entities at a few, for verdicts to choose among."""
    sites: Some[ProbedSite] = ("state",)
    """Besides `state`, also probe at `verb`, `action` or `mention`, or through the `reasoning`."""
    states: Literal["all", "one"] = "all"
    """Probe the state before every action, or one random step of each episode."""
    along: Literal["gold", "own"] = "gold"
    """Follow the gold plan, or the model's own answer up to its first illegal action."""
    after_verb: bool = False
    """Read the predicates that ask for it (nextObj) after the verb of the next action."""
    per_state: bool = False
    """One pass for each state, so that under `8bit` no later token decides how it is rounded. It is slow."""
    batch_size: Count | None = None
    """Episodes in one forward pass. If unset, the rehearsal chooses; under `8bit` it is then 16."""
    shards: Few = 1
    """Jobs to share the episodes among."""


class Probe(Section, frozen=True):
    width: Some[Many] = (128,)
    """Hidden units. Of several, the best on validation is reported."""
    depth: Some[Few] = (2,)
    """Linear layers; 1 is a linear probe. Of several, the best on validation is reported."""
    seeds: Some[Natural] = (0, 1, 2)
    """One probe is trained for each."""
    epochs: Many = 12
    """The epoch that is best on validation is kept."""
    learning_rate: Rate = 1e-3
    """For Adam."""
    batch_size: Count = 64
    """States in one step."""
    predicates: Some[str] | None = None
    """The predicates to probe (if unset, all that the world does not mark optional)."""
    embedding: Literal["declared", "select", "word", "contextual"] = "declared"
    """Both are trained; this one is reported. `select` is the paper's margin rule."""
    candidates: Count | None = None
    """At most this many candidates for a slot: the true ones, topped up at random."""
    slots: dict[str, Few] = {}
    """Slots of a padded predicate, as in `{subgoal: 6}`."""
    standardize: bool = True
    """Standardise the inputs with the training statistics."""
    network_per_slot: bool = False
    """A network for each slot, in place of one network with a head for each."""
    control_task: bool = False
    """Also train on random labels, and report selectivity."""
    keep_weights: bool = True
    """Store the probes' weights, which the API needs to apply them. Wide probes are large."""


class Stages(Section, frozen=True):
    finetune: Finetune = Finetune()
    """LoRA, for the adaptation `sft`."""
    scratch: Training = Training()
    """Training from random weights, for `scratch`. Its seeds also serve `untrained`."""
    icl: Icl = Icl()
    """In-context learning, for `icl`."""
    plan: Plan = Plan()
    """How the model answers."""
    activations: Activations = Activations()
    """The dumps."""
    probe: Probe = Probe()
    """The probes."""
    interventions: Interventions = Interventions()
    """The causal tests."""


class Experiment(Stages, frozen=True):
    """Its stage settings are the study's, deep-merged with its own."""

    dataset: Alias
    """A key of `datasets`."""
    model: Alias
    """A key of `models`."""
    adaptations: Some[Adaptation] = ("icl", "sft")
    """Of `icl`, `sft`, `none` (the given weights), `scratch` and `untrained` (random weights)."""
    name: Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,100}$")] | None = None
    """One line of text, unique in the study (`{dataset}-{model}` if unset)."""
    train_on: Alias | None = None
    """The dataset to tune on and to take demonstrations from, if it is another."""

    @property
    def title(self) -> str:
        return self.name or f"{self.dataset}-{self.model}"


class Table(Section, frozen=True):
    of: Literal["planning", "recovery", "embeddings", "abstractions"]
    """What it shows. `embeddings` is the contextual embedding with and without h_t."""
    caption: str = ""
    """For Markdown and LaTeX."""
    experiments: Set[str] = ()
    """Only these experiments."""
    adaptations: Set[Adaptation] = ()
    """Only these adaptations."""
    predicates: Set[str] = ()
    """Only these predicates."""
    also_layer: int | None = None
    """Also show recovery at this layer, where another was selected."""
    published: bool = False
    """Add the paper's values, matched by the aliases of the `paper` preset."""


class Report(Section, frozen=True):
    bootstrap: Annotated[Count, Field(ge=100, le=20_000)] = 1000
    """Resamples of whole episodes behind every 95% interval."""
    breakdowns: Set[str] = ()
    """Of `variant`, `step`, `solved`, `seen` (structures), `changed` (facts) and a recording's columns."""
    episodes: Natural = 24
    """Test episodes in the viewer, for each model."""
    tables: dict[Alias, Table] = {}
    """Further tables, each as CSV, Markdown and LaTeX."""


class Compute(Section, frozen=True):
    checkpoint_minutes: NonNegativeFloat = 2.0
    """How often training saves its state, to resume from."""
    max_hours: Annotated[Rate, Field(ge=0.0167, le=10_000)] = 8.0
    """No job asks a cluster for longer. Longer work saves itself, and goes on in another job."""
    torch_index: Annotated[str, Field(pattern=r"^(https?|file)://[^\s#{}]+$")] | None = None
    """The address of a pip index with another build of torch, as for older drivers or for ROCm."""
    allow_cpu: bool = False
    """Let a job that was given a GPU, and cannot use it, go on with the CPU."""


class Config(Stages, frozen=True):
    datasets: dict[Alias, Dataset] = {}
    """The catalogue of datasets, by alias."""
    models: dict[Alias, Model] = {}
    """The catalogue of models, by alias."""
    experiments: tuple[Experiment, ...] = Field(min_length=1, max_length=10_000)
    """What to run. An experiment may override any stage's settings."""
    only: Set[str] = ()
    """Run only the experiments with these names, models or datasets."""
    report: Report = Report()
    """Tables, figures and the page."""
    compute: Compute = Compute()
    """Settings that change no result and rerun nothing."""
    output: Location = "results"
    """The folder that people open."""
    store: Location = "results/store"
    """Where the stages keep their work. Studies share it."""
    inherit: bool | Alias = True
    """What an overlay is laid over: config.yaml if true, these defaults if false, or a named preset."""

    @model_validator(mode="after")
    def _unique_names(self) -> Self:
        for title, count in Counter(experiment.title for experiment in self.experiments).items():
            if count > 1:
                raise ValueError(f"experiments: two are called {title!r}; give each its own `name`")
        return self

    @property
    def selected(self) -> list[Experiment]:
        return [
            e
            for e in self.experiments
            if not self.only or {e.title, e.model, e.dataset} & {*self.only}
        ]
