"""The English words and patterns that phrases.py knows. They apply to lower-case words without punctuation."""

import re

RELATIONS = {
    "on": ("on top of", "on", "upon", "atop"),
    "near": (
        "near to",
        "near",
        "next to",
        "close to",
        "beside",
        "by",
        "at",
        "around",
        "against",
        "far from",
        "away from",
    ),
    "under": ("underneath", "under", "below", "beneath"),
    "above": ("above", "over"),
    "between": ("in between", "between"),
    "in": ("inside of", "inside", "in", "within", "outside of", "outside"),
    "with": ("with", "that has", "which has", "containing", "without"),
    "from": ("from", "to"),
}
OPPOSITES = {"far from", "away from", "outside of", "outside", "without"}
ORDERS = {
    "nearest": ("nearest", "closest", "nearer", "closer"),
    "farthest": ("farthest", "furthest", "most distant", "farther", "further"),
    "biggest": ("biggest", "largest", "bigger", "larger"),
    "smallest": ("smallest", "tiniest", "smaller"),
    "tallest": ("tallest", "taller"),
    "longest": ("longest", "widest"),
    "highest": ("highest", "topmost"),
    "lowest": ("lowest",),
}
DISTANCES = {"nearest", "farthest"}
NEGATIONS = ("but not", "not", "non", "except for", "except", "other than", "apart from", "besides")
_QUALITIES = """wooden wood metal metallic steel plastic leather fabric ceramic wicker marble stone round square oval
rectangular big large small little tiny huge tall short long low dark light bright pale beige silver gold golden
transparent striped open closed empty full"""
QUALITIES = frozenset(_QUALITIES.split())
RELATION_OF = {words: relation for relation, wordings in RELATIONS.items() for words in wordings}
ORDER_OF = {words: order for order, wordings in ORDERS.items() for words in wordings}

_ARTICLES = "all of|all|any|some|every|each|the|an?|my|our|your|his|her|their|that|this|those|these"
ARTICLES = re.compile(rf"^(?:(?:{_ARTICLES})(?: |$))+")
COURTESY = re.compile(
    r"^(?:(?:please|hey|hi|hello|ok|okay|robot(?= (?:please|where|find|go|can|could|take|show|how|what|is|are)\b)"
    r"|(?:can|could|would|will) you|tell me|do you know|help me)(?: |$))+"
)
COUNT = re.compile(r"^(?:how many|count|(?:what is )?the number of|number of)(?: |$)")
LEAD_IN = re.compile(
    r"^(?:(?:where(?: can i find| (?:did|have) (?:i|we) (?:leave|left|put)| do (?:i|we) keep| (?:i|we) (?:left|put))?"
    r"|(?:in )?(?:which|what) room (?:is|are)(?! \w+est\b)|how far(?: away)?|which(?! one)|find"
    r"|show|locate|list|point (?:to|at)"
    r"|(?:look|looking|search) for|(?:go|drive|move|navigate|head|walk|come)(?: back| over)? (?:to|into)"
    r"|(?:take|lead|guide|bring) (?:me|us) to|bring|get|fetch|grab|is there|are there|is|are"
    r"|(?:have|did|do|can) (?:you|we|i) (?:seen|see|have|got|find)|see|i (?:need|want|am|lost"
    r"|can not find|would like)(?: to)?"
    r"|me(?= )|us(?= ))(?: |$))+"
)
LEAD_OUT = re.compile(
    r"(?: (?:please|thanks|thank you|for me|(?:right )?now|(?:in|around) here|anywhere|is|are|(?<=is )in))+$"
)
WHAT = re.compile(r"^what(?: things| objects| else)? (?:is|are|do you see|can you see)(?: there)? ")
FILLER = re.compile(
    r"\b(?:(?:(?:that|which) )?(?:is|are)(?: there)?|(?:do|can|did|have) (?:you|we|i) (?:see|seen|have|find|found)"
    r"|(?:located|lying|sitting|standing|hanging|placed)(?= (?:on|in|at|by|near|next|under|above"
    r"|over)\b)|in total|(?:on|in) (?:it|them)$"
    r"|(?:in|on) (?:the|this|my|our) (?:map|building|house|flat|apartment|home)$|(?<!to )(?<!from )(?<!near )here$)\b"
)
ANYTHING = re.compile(r"(?:any|some|every)thing|(?:thing|object|item)s?")
ROBOT = re.compile(r"|me|us|you|here|robot|camera position|one")
DESCRIPTION = re.compile(r"(?:some|any)(?:thing|where|one)\b|(?:place|thing)s? (?:to|for)\b")
_NUMBERED_ROOM = (
    r"(?:room|kitchen|office|hall|hallway|stairwell|laboratory|shop|warehouse|garage|gym|library|ward|balcony) \d+$"
)
ROOM = re.compile(
    r"(?<!mush)(?<!\bb)(?:room|\barea|\bhall|corridor|lobby|lounge|study|pantry|foyer|kitchenette|\blab|entrance)$"
    rf"|{_NUMBERED_ROOM}"
)

_LINKS = sorted([*RELATION_OF, *ORDER_OF, *NEGATIONS], key=len, reverse=True)
CLAUSE = re.compile(rf"(?<![^ ])({'|'.join(_LINKS)})(?![^ ])(?! front of)")
COMPOUNDS = re.compile(
    r"first aid|light (?:switch|bulb|fixture|fitting)|orange juice|red (?:bull|wine)|white (?:wine"
    r"|board)|black board|green tea"
    r"|(?:front|back) door|[23] ?d\b|(?:two|three) seater|(?:short|long) sleeve|" + _NUMBERED_ROOM
)
UNSUPPORTED = re.compile(
    r"\b(?:in front of|behind|left(?:most)?|right(?:most)?|opposite|across|facing|towards?|along"
    r"|beyond|past|among|middle of"
    r"|corner of|end of|north|south|east|west|upstairs|downstairs|first|second|third|fourth|fifth|last|next|previous"
    r"|other|another|same|most|least|more|fewer|less|than|only|no|none|never|neither|nor|both|two"
    r"|three|four|five|six|ten"
    r"|\d+|who|whose|why|when|what|which|how|if|was|were|does|did|has|yesterday|today|ago|earlier"
    r"|recently|before|after|since"
    r"|it|them|mine|moved|missing|favou?rite|best|worst"
    r"|(?:new|old|cheap|heavi|light|dark|bright|short|clean|dirti|nic|soft|thinn|thick|narrow|full|empti|lat)est)\b"
)
SINGULARS = (
    (r"\b(scissors|pliers|stairs|blinds|trousers|pants|jeans|clothes|\w*glasses|\w*phones|lens|canvas|gas)$", r"\1"),
    (r"\bpeople$", "person"),
    (r"\bmice$", "mouse"),
    (r"knives$", "knife"),
    (r"(shel|scar|lea|loa)ves$", r"\1f"),
    (r"(?<=\w\w)(?<!cook)(?<!hood)ies$", "y"),
    (r"(x|ch|sh|ss|ato)es$", r"\1"),
    (r"(?<=\w[^su ])s$", ""),
)

_CONTRACTIONS = {
    r"\b(where|what|there|that)s\b": r"\1 is",
    r"\b(is|are)nt\b": r"\1 not",
    r"\bcan(?:t|not)\b": "can not",
    r"^im\b": "i am",
    r"^(?:which|what) room ((?:is|are) .+) in$": r"where \1",
    r"^(?:where can i|(?:a |some)?place where i can) (?!find\b|get\b|see\b)": "somewhere to ",
}
_PURPOSE = re.compile(
    r"\b(?:something|anything|somewhere|place|thing)s? (?:to|for|i can) \w+(?: (?:on|in|with|from"
    r"|at)\b(?! (?:the|a|my) ))?"
)
_LONG_PURPOSE = re.compile(r"\b(?:something|anything|somewhere|place|thing)s? to(?: \w+){2,3} (?:on|in|with|from|at)$")
_FIXED = re.compile(r"\b(?:built in|walk in|plug in|stand by|over ear|on off|to do|to go(?= \w+ ?$)|all in one)\b")


def expanded(words: str) -> str:
    """Without contractions, and with underscores to hold together the words that are no clause."""
    for short, long in _CONTRACTIONS.items():
        words = re.sub(short, long, words)
    for pattern in (_LONG_PURPOSE, _PURPOSE, _FIXED):
        words = pattern.sub(lambda found: found[0].replace(" ", "_"), words)
    return words
