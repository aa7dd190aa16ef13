"""The English that the grammar knows. Names and verbs come from the world."""

from worldprobe.worlds.answers.masking import pattern

# Labels of text that is no part of the plan. Reasoning may run over many lines.
REASONING = (
    r"(?:think(?:ing)?|thoughts?|thought process|reasoning|analysis|scratchpad|reflection"
    r"|explanation|verification|applied|so far|history)"
)
REMARK = r"(?:reason|why|rationale|comment|(?:sub-?)?goal|objective)"
PLAN = r"(?:plan|answer|solution|sequence|operations|actions|steps)"

ADVERB = (
    r"(?:and|then|first(?:ly)?|second(?:ly)?|third(?:ly)?|next|now|finally|last(?:ly)?|also|so"
    r"|just|simply|please|again|after that|afterwards?|from there|once there|subsequently)"
)
AGENT = r"(?:you|i|we|(?:the )?(?:agent|robot))"
DIRECTION = r"(?:left|right|north|south|east|west|up|down|back|forward)"
PREPOSITION = r"(?:from|to|in|into|inside|on|onto|at|out of|towards?)"
COUNT = r"(?:twice|thrice|[x\u00d7] ?\d+|\d+ ?[x\u00d7]|(?:\d+|two|three|four|five) times)"

LEAD = pattern(
    rf"(?:{ADVERB}\b[ ,]*|{AGENT}\b ?"
    r"|(?P<aim>(?:need|have|want)s? to )"
    r"|(?P<modal>(?:['\u2019]ll|will|should|must|can|let['\u2019]s|let us|let me) ))*"
)
"""What may stand before a step's verb."""
ORDER = pattern(r"\b(?:first|start|begin|then|next|after|before)")

STEP_LABEL = pattern(r"(?:steps?|actions?|operations?|op|command|name|type|@verb|@inflected)")
ROLE = pattern(
    r"\b(?:from|source|to|into|destination|target|object|item|direction|colou?r|container|room"
    r"|arg(?:ument)?s?\d?|param(?:eter)?s?|count|times|repeat|distance)\b"
)
"""The label of a field that belongs to a step."""
ARGUMENTS = pattern(
    rf"(?:(?:{PREPOSITION} )?(?:the )?(?:@name|{DIRECTION}) ?)+"
    rf"|{COUNT}|(?:[2-9]|two|three|four|five) steps"
)

HEADER = pattern(rf"(?:\b|_){PLAN}\b")
CONTINUED = pattern(r"\b(?:next|remaining|further|more|additional|rest|continu\w+|part|phase)\b")
FINAL = pattern(r"\b(?:final|correct(?:ed|ion)|revised|updated|fixed)(?:\b|_)")
AFRESH = pattern(r"\b(?:start(?:ing)? (?:over|again)|try again|redo|from scratch)\b")
REPEATED = pattern(r"\b(?:summar\w+|recap|in short|again|in other words|json)\b")
DOUBT = pattern(
    r"^(?:but )?(?:wait|actually|oops|sorry|hmm+|correction|alternative\w*|or|instead|otherwise"
    r"|(?:scratch|ignore|undo|skip|cancel) th\w+|on second thoughts?|option (?:[2-9]|b)|no(?=,|$))\b"
    r"|\bmistake\b|\b(?:th(?:at|is)|it)(?: plan)?(?:['\u2019]s| is| was) (?:wrong|incorrect)"
    r"|(?:not|n['\u2019]t) work\b|\b(?:wrong|incorrect|invalid|bad) (?:plan|answer|solution)"
)
"""The writer takes something back, or offers a second way."""
CONDITION = pattern(r"^(?:if|unless|maybe|perhaps|either|suppose)\b|\b(?:not|never|n['\u2019]t)\b")
NOTHING_TO_DO = pattern(rf"\bno (?:\w+ )?(?:{PLAN}|action|@inflected)|\bnothing\b|\balready\b")

HARMLESS_VERB = pattern(
    r"(?:\b(?:the|an?|one|each|every|this|that|any|no|per|in|of|last|first|single|\d+|not|never)"
    r"|n['\u2019]t|\bcannot|(?:\bno|\bnot|n['\u2019]t) (?:need|have) to"
    r"|\b(?:this|that|these|it|plan|sequence|steps|operations|actions) (?:will|would|should)"
    r") @verb(?: or @verb)?"
)
"""A verb that is denied, or used as a noun, or says what the plan as a whole does."""
ANY_VERB = pattern(rf"@verb|(?:^|\b(?:{AGENT}|s?he|then|by|after|before) )(?:@inflected|went|took)")
STATEMENT = pattern(
    rf"^(?:@name|@stop|\d|(?:{PREPOSITION}|the|an?|th(?:is|at|ese|ose|ere)|it|its|they|all|each"
    r"|both|every\w*|no|none|nothing|only|your|my|our|here|which|where|because|since|as|with|for"
    r"|once|when|do not|don['\u2019]t|never|sure|ok(?:ay)?|yes|certainly|absolutely|alright|of"
    r"|great|good|thanks?|hope|know|think|see|feel|happy|note|result|total|goal|task|final|current"
    r"|initial|end|plan|answer|solution|success|complete|finished|true|null|empty|still|already|not|but"
    r"|hold|reach|arrive|stand|\w{2,}(?<!br)(?<!sw)ing|(?:\w+ )?\w{2,}[^e\W]ed)\b)"
    r"|^(?:(?!(?:that|which|where|if|when|until|and)\b)[\w,-]+ ){0,4}?"
    r"(?:\w*['\u2019](?:s|re|m|ve)|is|are|am|was|were|has|have|holds|contains|stays|remains)\b"
)
"""A clause that tells how things are, or is polite, and so gives no order."""
WORLDLY = pattern(rf"@name|\b{DIRECTION}\b")
