"""The English that the grammar knows. Names and verbs come from the world."""

from worldprobe.worlds.answers.masking import pattern

# Labels of text that is no part of the plan. Reasoning may run over many lines.
REASONING = (
    r"(?:think(?:ing)?|thoughts?|thought process|reasoning|analysis|scratchpad|reflection"
    r"|explanation|verification|applied|so far|history)"
)
REMARK = r"(?:reason|why(?: \w+ works)?|rationale|comment|(?:sub-?)?goal|objective|preconditions?|effects?)"
PLAN = r"(?:plan|answer|solution|sequence|operations|actions|steps)"

ADVERB = (
    r"(?:and|then|first(?:ly)?|second(?:ly)?|third(?:ly)?|next|now|finally|last(?:ly)?|also|so"
    r"|just|simply|please|again|after that|afterwards?|from there|once there|subsequently"
    r"|carefully|immediately)"
)
AGENT = r"(?:you|i|we|(?:the )?(?:agent|robot))"
DIRECTION = r"(?:left|right|north|south|east|west|up|down|back|forward)"
PREPOSITION = r"(?:from|to|in|into|inside|on|onto|at|on top of|out of|towards?)"
COUNT = r"(?:twice|thrice|[x\u00d7] ?\d+|\d+ ?[x\u00d7]|(?:\d+|two|three|four|five) times)"

LEAD = pattern(
    rf"(?:{ADVERB}\b[ ,]*|{AGENT}\b ?"
    r"|(?P<aim>(?:need|have|want)s? to )"
    r"|(?P<modal>(?:['\u2019]ll|will|should|must|can|let['\u2019]s|let us|let me) ))*"
)
"""What may stand before a step's verb."""
ORDER = pattern(r"\b(?:first|start|begin|then|next|after|before)")


# The keys of a step that is given in fields.
ACTION = r"(?:action|operation|op|command|tool|function|step|name|type|verb)"
ACTION_KEY = pattern(rf"\b{ACTION}(?:_name|_type)?\b")
ARGUMENT_KEY = pattern(r"arg(?:ument)?s?\d?|param(?:eter)?s?|input")
ROLE = (
    rf"(?:{ARGUMENT_KEY.pattern}|{PREPOSITION}|source|destination|target|objects?|items?|block"
    r"|direction|colou?r|container|room|location|position|count|times|repeat|distance)"
)
STATE_KEY = pattern(r"state|status|result|effect|after|before|hold|hand|carr|invent|content|@name")
INDEX_KEY = pattern(r"step(?!s)|id\b|index|order|seq|\bn(?:o|r|um(?:ber)?)\b|#|cost|time\b")
NO_VALUE = pattern(r"null|none|n/a|\W*")

STEP_LABEL = pattern(rf"{ACTION}s?|{ADVERB}|\w+ step|step \w+|@verb|@inflected")
ARGUMENTS = pattern(rf"(?:(?:{PREPOSITION} )?(?:the )?(?:@name|{DIRECTION}) ?)+")
ADDITION = pattern(
    rf"(?:(?:and|also|plus|as well as|not) )*{ARGUMENTS.pattern}(?:too)?"
    rf"|{COUNT}|(?:[2-9]|two|three|four|five) (?:step|position|place|space|cell|room)s"
)
"""A fragment that belongs to the step before it."""

HEADER = pattern(rf"(?:\b|_){PLAN}\b")
AIM_LABEL = pattern(r"task|problem|idea|approach|strategy|overview")
CONTINUED = pattern(
    r"\b(?:next|remaining|further|more|additional|rest|continu\w+|part|phase|then)\b"
)
FINAL = pattern(r"\b(?:final|correct(?:ed|ion)|revised|updated|fixed)(?:\b|_)")
AFRESH = pattern(r"\b(?:start(?:ing)? (?:over|again)|try again|redo|from scratch)\b")
NEXT_TASK = pattern(r"(?:question|q|statement|user|human)(?: \d+)?")
REPEATED = pattern(r"\b(?:summar\w+|recap|in short|again|in other words|json)\b")
RETRACTION = pattern(
    r"\bmistake\b|\b(?:th(?:at|is)|it|plan)(?:['\u2019]s| is| was) "
    r"(?:wrong|incorrect|invalid|not (?:valid|correct|right)|impossible)"
    r"|(?:not|n['\u2019]t) (?:work|do this)\b|\b(?:this|it|that|would|will) fails?\b"
    r"|\b(?:wrong|incorrect|invalid|bad) (?:plan|answer|solution)"
    r"|(?:impossible|unsolvable|\bno (?:valid )?(?:plan|solution)|(?:not|n['\u2019]t) know)$"
)
BRANCH = pattern(
    r"^(?:alternative|or\b|otherwise|(?:option|plan|solution|approach) (?:[2-9]|[b-d])\b)"
    rf"|\b(?:another|alternative) (?:\w+ )?(?:{PLAN}|way|option)"
    rf"|^(?:(?:and|then) )?(?:again$|once more|repeat|for \w+ in\b|(?:do \w+ )?{COUNT})"
    r"|^not$|^\d+-\d+$"
)
"""The answer offers a second way, or has a loop, so that it is no single list of steps."""
DOUBT = pattern(
    r"^(?:but )?(?:wait|actually|oops|sorry|hmm+|correction|instead|on second thoughts?"
    r"|(?:scratch|ignore|undo|skip|cancel) th\w+|no(?=,|$))\b"
    rf"|{RETRACTION.pattern}|{BRANCH.pattern}"
)
FURTHER = pattern(rf"\b(?:first|then|next|after|before|also|too|again|instead|more|{COUNT})\b")
EFFECT = pattern(r"(?:this|that|it|which) (?!is|requires|means|involves)")
PURPOSE = pattern(r"(?:because|since|so|to) ")
"""These tell what a step does or is for. They give no order unless they ask for `FURTHER`."""
CONDITION = pattern(r"^(?:if|unless|maybe|perhaps|either|suppose)\b|\b(?:not|never|n['\u2019]t)\b")
NOTHING_TO_DO = pattern(rf"\bno (?:\w+ )?(?:{PLAN}|action|@inflected)|\bnothing\b|\balready\b")

HARMLESS_VERB = pattern(
    r"(?:\b(?:the|an?|one|each|every|this|that|any|no|per|in|of|last|first|final|its|their|single|\d+|not|never)"
    r"|n['\u2019]t|\bcannot|(?:\bno|\bnot|n['\u2019]t) (?:need|have) to"
    r"|\b(?:this|that|these|it|plan|sequence|steps|operations|actions) (?:will|would|should)"
    r") @verb(?: or @verb)?"
)
"""A verb that is denied, or used as a noun, or says what the plan as a whole does."""
ANY_VERB = pattern(rf"@verb|(?:^|\b(?:{AGENT}|s?he|then|by|after|before) )(?:@inflected|went|took)")
FACT = pattern(
    r"^(?:(?!(?:that|which|where|if|when|until|and)\b)[\w,-]+ ){0,4}?"
    r"(?:\w*['\u2019](?:s|re|m|ve)|is|are|am|was|were|has|have|holds|contains|stays|remains)\b"
    r"|^(?:no|nothing|do not|don['\u2019]t|never|start (?:at|in)|start$|stop$|verify|check|confirm|ensure"
    r"|identify|analy[sz]e|compare|determine|understand|print)\b"
)
"""A clause that tells how things are, or orders what changes nothing."""
STATEMENT = pattern(
    rf"^(?:@name|@stop|\d|(?:{PREPOSITION}|the|an?|th(?:is|at|ese|ose|ere)|it|its|they|all|each"
    r"|both|every\w*|none|only|your|my|our|here|which|where|because|since|as|with|for|once|when|if"
    r"|sure|ok(?:ay)?|yes|certainly|absolutely|alright|of|great|good|thanks?|hope|know|think|see"
    r"|feel|happy|enjoy|near|beside|note|result|total|goal|task|final|current|initial|end|plan|answer|solution"
    r"|success|complete|finished|true|null|(?:\w+ )?empty$|still|already|not|but"
    r"|\w{2,}(?<!br)(?<!sw)ing|(?:\w+ )?\w{2,}[^e\W]ed)\b)"
    rf"|{FACT.pattern}"
)
"""A clause that does not start as an order does."""
BEING = pattern(rf"\b{AGENT} (?:\w+ )?(?:hold|reach|arrive|stand)\b")
WORLDLY = pattern(rf"@name|\b{DIRECTION}\b")
