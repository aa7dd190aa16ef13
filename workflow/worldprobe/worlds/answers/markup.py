"""Rewriting every format as plain lines of clauses and labels, without the model's reasoning."""

import re
from collections.abc import Iterator

from worldprobe.worlds.answers import fields, words
from worldprobe.worlds.answers.masking import STOP, Masked, Piece, pattern

FENCE = "\f"
"""Stands on a line of its own where a code block opens."""

UNFINISHED = pattern(rf"<({words.REASONING})>(?!(?s:.*)</\1>)")
"""A block of reasoning that never ends."""

_ASIDE = rf"(?:{words.REASONING}|{words.REMARK})"
_LINE_START = r"^[ #>•+-]*+(?:\w+ )?"
_NEXT_PLAN = rf"(?:\w+ )?(?:{words.PLAN}|action) ?:"

_Rule = tuple[str, *tuple[str | int, ...]]
"""A pattern, and what takes its place: texts, and groups by their numbers."""

_REASONING: tuple[_Rule, ...] = (
    (r"\r\n?|<br ?/?>", "\n"),
    (r"(?s:\A.*<\|channel\|>final<\|message\|>)", ""),
    (r"<\|channel\|>analysis|<\|begin_of_thought\|>|\Athinking\.\.\.$", "<think>"),
    (r"<\|end_of_thought\|>|\.\.\.(?:done|@stop) thinking\.", "</think>"),
    (r"[\[◁](/?)think[\]▷]|<(/?)\w++:think>", "<", 1, 2, "think>"),
    (rf"<details>\s*+<summary>[^<]{{0,40}}{words.REASONING}(?s:.*?)(?:</details>|\Z)", "\n"),
    (rf"<({_ASIDE})(?: [^<>]*+)?>(?s:.*?)(?:</\1>|(?=<answer>)|\Z)", "\n"),
    (rf"(?s:\A.*</{words.REASONING}>)", ""),
    (rf'"(?:\w+_)?{_ASIDE}"\s*+:\s*+(?:{fields.STRING}|\[(?:{fields.STRING}|[\s,])*+\])', ""),
    (r"~~[^~\n]+~~|<(del|s)>[^<]*</\1>|^.*\(already (?:@stop|applied|completed)\)", ""),
    # These are comments, in PDDL and in other code.
    (r"""^ *+;.*|(?<=\)) ++;(?! *+\(?@verb[^();\n]*+[()]).*|(?<=[)"',]) ++(?:#|//) .*""", ""),
)
_DECORATION: tuple[_Rule, ...] = (
    (r"\t", "    "),
    (r"[^\S\n ]", " "),
    (r"^ *(?:```|~~~)[\w+-]* *\n((?s:.*?))(?:```|~~~|\Z)", f"{FENCE}\n", 1, "\n"),
    (
        r"(?<![-=])[-=]++(?:>|&gt;)|[→⇒⟶⟹➜➔➡»]|\\(?:(?:long)?rightarrow|to)\b|(?<=\w) >+ |\\\\",
        " ; ",
    ),
    (r" [/&]+ (?=@verb)|[。\uff1b]", "; "),
    (r"\\boxed\{", "\nanswer: "),
    (r"\\item\b|[①-⑳]", "\n- "),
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
    (r"<(?:final_)?answer>", "\nfinal answer:\n"),
    (r"\[(plan|answer)\]", "\n", 1, ":\n"),
    (r"\[(?:plan[ _]end|end[ _](?:of )?plan|/plan|/answer)\]", f"\n{STOP}\n"),
    (r"</(?:(?:final_)?answer|plan|solution)>|<\|\w*(?:end|eot|return)\w*\|>", f"\n{STOP}\n"),
    (r"<li>", "\n- "),
    (r"</?(?:[ou]l|p|div|pre|table|t[rdh]|thead|tbody)>|</[\w-]+>|<\|\w+\|>", ";"),
    (r"<([\w-]++)(?: [^<>\n]*+)?/?>", ";", 1, ":"),
    (r"""(?<=["']) *,|,(?= *(?:["'{[]|\w+ ?[:=]))""", ";"),
    (r"""["“”„«]|(?<!\w)['\u2018\u2019]|['\u2019](?!\w)""", ""),
    (r"(\(@verb[^()\n]*+\)) *+(?=\()", 1, "\n"),
    (rf"\b({words.PLAN}) (?:is|are) (?=@verb)", 1, ": "),
    (r"(@verb(?: up| down)?)(?:: *+|,)(?!@verb)(?=\w)", 1, " "),
    (r"\n ++(?:- )?(?:destination|target): ", "; to "),
    # A place before a step goes to its end, as in "At Box A, grab the key".
    (
        r"(?:(?<![^\W\d] )|(?<=then |once )|(?<=and |now ))"
        r"(?:\b(?:while )?(?:at|in|from) (?:the )?(@name)[,:]|(@name):) "
        r"(@verb(?:(?! and | then | - )[^.,;(\n])*+)",
        *(3, " at ", 1, 2),
    ),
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
_NUMBER = pattern(r"(?<!\S)(?:step |\()?(\d{1,3})[.):] (?=\S)")
_LINE = re.compile(r".+")


def strip(text: Masked) -> Masked:
    reasoning, decoration, structure = _RULES
    for old, new in (*reasoning, *decoration):
        text = text.replace(old, *new)
    text = fields.as_sentences(text)
    for old, new in structure:
        text = text.replace(old, *new)
    return text.rewrite(_LINE, _numbered)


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
