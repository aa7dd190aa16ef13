"""Rewriting every format as plain lines of clauses and labels, without the model's reasoning."""

import re
from collections.abc import Iterator

from worldprobe.worlds.answers import words
from worldprobe.worlds.answers.masking import STOP, Masked, Piece, pattern

FENCE = "\f"
"""Stands on a line of its own where a code block opens."""

UNFINISHED = pattern(rf"<({words.REASONING})>(?!(?s:.*)</\1>)")
"""A block of reasoning that never ends."""

_STRING = r'"(?:[^"\\]|\\.)*+"'
_ASIDE = rf"(?:{words.REASONING}|{words.REMARK})"
_LINE_START = r"^[ #>•+-]*+(?:\w+ )?"
_NEXT_PLAN = rf"(?:\w+ )?(?:{words.PLAN}|action) ?:"

_Rule = tuple[str, *tuple[str | int, ...]]
"""A pattern, and what takes its place: texts, and groups by their numbers."""

_REASONING: tuple[_Rule, ...] = (
    (r"(?s:\A.*<\|channel\|>final<\|message\|>)", ""),
    (r"<\|channel\|>analysis", "<think>"),
    (r"\[(/?)think\]", "<", 1, "think>"),
    (rf"<({_ASIDE})>(?s:.*?)(?:</\1>|(?=<answer>)|\Z)", "\n"),
    (rf"(?s:\A.*</{words.REASONING}>)", ""),
    (rf'"(?:\w+_)?{_ASIDE}"\s*:\s*(?:{_STRING}|\[(?:{_STRING}|[\s,])*+\])', ""),
    (r"~~[^~\n]+~~|<(del|s)>[^<]*</\1>", ""),
)
_DECORATION: tuple[_Rule, ...] = (
    (r"\r\n?|<br ?/?>", "\n"),
    (r"\t", "    "),
    (r"[^\S\n ]", " "),
    (r"^ *(?:```|~~~)[\w+-]* *\n((?s:.*?))(?:```|~~~|\Z)", f"{FENCE}\n", 1, "\n"),
    (r"-+&gt;|[-=]+>|[→⇒⟶⟹➜➔➡»]|\\(?:(?:long)?rightarrow|to)\b|(?<=\w) >+ |\\\\", " ; "),
    (r"\\boxed\{", "\nanswer: "),
    (r"\\item\b", "\n- "),
    (r"\\(?:begin|end)\{\w+\}|\\[()\[\]]|[$\\`\u200b\ufeff\ufe0f]", ""),
    (r"\b(?:text|math)(?:bf|it|tt|rm)?\{([^{}]*)\}", 1),
    (r"\[([^][\n]+)\]\([^()\s]*[/#][^()\s]*\)", 1),
    (r"^(?: *>)+ ?|</?(?:b|i|u|em|strong|code|span|mark|kbd)(?: [^<>]*)?>|<!--|\[[ x]\] ", ""),
    (r"^( *+)\* ", 1, "- "),
    (r"^ *(?:\*\*|__)([^*_\n]+)(?:\*\*|__):(?= *$)", 1, ":"),
    (r"\*+|(?<![^\W_])_+|_++(?![^\W_])", ""),
    (r"(\d)\u20e3", 1, "."),
    (r"[\u2600-\u27bf\U0001f300-\U0001faff]", "•"),
)
_STRUCTURE: tuple[_Rule, ...] = (
    (r"\[(plan|answer)\]", "\n", 1, ":\n"),
    (r"\[(?:plan[ _]end|end[ _](?:of )?plan|/plan|/answer)\]", f"\n{STOP}\n"),
    (r"</(?:(?:final_)?answer|plan|solution)>|<\|\w*(?:end|eot|return)\w*\|>", f"\n{STOP}\n"),
    (r"<li>", "\n- "),
    (r"</?(?:[ou]l|p|div|pre|table|t[rdh]|thead|tbody)>|</[\w-]+>|<\|\w+\|>", ";"),
    (r"<([\w-]+)( [^<>\n]*?)/?>", ";", 1, ":", 2, "}"),
    (r"<([\w-]+)/?>", ";", 1, ":"),
    (r"""(?<=["']) *,|(?<=["']) (?=\w+=)|,(?= *(?:["'{[]|\w+ ?[:=]))""", ";"),
    (r"""["“”„«]|(?<!\w)['\u2018\u2019]|['\u2019](?!\w)""", ""),
    # A remark in the middle of a step goes to its end.
    (r"(?<=\w) (\([^()\n]*\))( (?:on|onto|in|into|from|to|at) [^.,;(\n]*)", 2, " ", 1),
    (rf"{_LINE_START}{_ASIDE}(?: \d+)? ?: *+[^\n]+?(?=$|\b{_NEXT_PLAN})", ""),
    # A section of reasoning lasts to the end of its paragraph or of its list.
    (
        rf"^[ #]*+(?:\w+ )?{words.REASONING}(?: of [\w ]+)?:? *\n+"
        rf"(?:(?![ #]*{_NEXT_PLAN}|#|{FENCE}|@stop).+(?:\n+(?= *(?:[2-9]|1\d)[.)])|\n|\Z))+",
        "",
    ),
)
_RULES = [
    [(pattern(old), new) for old, *new in rules] for rules in (_REASONING, _DECORATION, _STRUCTURE)
]
_CALL = pattern(r"(?:\b\w+\.)?(@verb[\w-]*+)\(([^()\n]*)\)")
_ARGUMENT = pattern(r"(?:\w+ ?[=:] ?)?([^,\"' ][^,\"']*)")
_TABLE = pattern(r"^(.*\|.*)\n[ |:]*+-[ |:-]*+\n((?:.*\|.*\n?)+)")
_CELL = re.compile(r"(?:^ *\||\||^) *+([^|\n]*?) *(?=\||$)")
_STARTS_STEP = pattern(r"(?:\w+\W+)??@verb")
_NUMBER = pattern(r"(?<!\S)(?:step |\()?(\d{1,3})[.):] (?=\S)")
_LINE = re.compile(r".+")


def strip(text: Masked) -> Masked:
    reasoning, decoration, structure = _RULES
    for old, new in (*reasoning, *decoration):
        text = text.replace(old, *new)
    text = text.rewrite(_CALL, _call).rewrite(_TABLE, _table)
    for old, new in structure:
        text = text.replace(old, *new)
    return text.rewrite(_LINE, _numbered)


def _call(call: re.Match[str]) -> Iterator[Piece]:
    """`put(key, into="Box A")` becomes `put key Box A;`."""
    yield call.span(1)
    for argument in _ARGUMENT.finditer(call.string, *call.span(2)):
        if not argument[1].endswith("="):
            yield from (" ", argument.span(1))
    yield ";"


def _table(table: re.Match[str]) -> Iterator[Piece]:
    """Each row becomes an item, of the column with the most steps and the columns of arguments."""
    heads = [cell[1] for cell in _CELL.finditer(table[1])]
    rows = [
        [
            (line.start() + cell.start(1), line.start() + cell.end(1))
            for cell in _CELL.finditer(line[0])
        ]
        for line in _LINE.finditer(table.string, *table.span(2))
    ]
    steps = [
        sum(bool(_STARTS_STEP.match(table.string, *row[i])) for row in rows if i < len(row))
        for i in range(len(heads))
    ]
    if not any(steps):
        return
    named = [i for i, head in enumerate(heads) if steps[i] and words.STEP_LABEL.fullmatch(head)]
    action = max(named or range(len(heads)), key=steps.__getitem__)
    for row in rows:
        yield from ("- ", *row[action : action + 1])
        for i, (head, cell) in enumerate(zip(heads, row, strict=False)):
            if i != action and (role := words.ROLE.search(head)):
                yield from (f"; {role[0]}: ", cell)
        yield "\n"


def _numbered(line: re.Match[str]) -> Iterator[Piece]:
    """Items that are numbered within one line get a line each."""
    items: list[re.Match[str]] = []
    for number in _NUMBER.finditer(line.string, *line.span()):
        opens = int(number[1]) == 1 or number.start() == line.start()
        if int(number[1]) == int(items[-1][1]) + 1 if items else opens:
            items.append(number)
    starts = [item.start() for item in items if len(items) > 1 and item.start() > line.start()]
    for start, end in zip([line.start(), *starts], [*starts, line.end()], strict=True):
        yield from ("\n" if start > line.start() else "", (start, end))
