"""Text that is plainly not a set of categories. It is recognised here, and never converted."""

import pandas as pd

AS_CATEGORIES = "If these are categories as they stand, make the column a pd.Categorical."

MANY = 20
"""With no more distinct values than this, doses such as "5 mg" or seasons may be categories."""

_DIGITS = r"[.,]?\d(?:[\d.,'’ _]*\d)?(?:[eE][-+]?\d+)?"
_MONEY = r"(?:[A-Z]{0,2}[$€£¥₹]|USD|EUR|GBP|CHF)"
_NUMBER = rf"[-+−–(]? ?{_MONEY}? ?[-+−]?{_DIGITS} ?(?:%|{_MONEY})?\)?"
_INVISIBLE = r"[\x00\u00ad\u200b\ufeff]"
_GENOTYPE = r"(?i)(?:([a-z])/?\1)+"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_TIME = r"\d{1,2}:\d\d(?::\d\d)?(?:\.\d+)? ?(?i:[ap]m)? ?(?:Z|UTC|[-+]\d\d:?\d\d)?"
_DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?"
    rf"|{_DAY}[- ]?{_MONTH}[-, ]*\d{{2,4}}|{_MONTH} {_DAY},? \d{{4}})"
)

_DATES = "dates or times left as text", "Convert them to numbers, or drop the column."
_NUMBERS = "numbers left as text", "Convert them, as with decimal= and thousands= of pd.read_csv."
_UNSPLIT = "several values in one cell", "Read the file with its own separator, as with sep=';'."

_KINDS = [
    # A pattern, the distinct numbers that it takes, the cause and the advice.
    (rf"{_DATE}(?:[T, ]+{_TIME})?|{_TIME}", 1, *_DATES),
    (rf"\d{{4}}[-/]\d\d|\d\d?/\d{{4}}|{_MONTH}[- ]\d{{2,4}}|\d{{4}} {_MONTH}", MANY, *_DATES),
    (_NUMBER, 1, *_NUMBERS),
    (rf"[<>~]? ?{_NUMBER} ?(?:[^\W\d]|[°/]){{1,5}}", MANY, "numbers with units", "Strip those."),
    (rf"(?:.*[;\t|] ?)?{_NUMBER}[;\t|].*|.*[;\t|] ?{_NUMBER}", 1, *_UNSPLIT),
    (r"(?:.*,)?-?[\d.]+,.*|.*,-?[\d.]+|-?[\d.]+(?: +-?[\d.]+)+", MANY, *_UNSPLIT),
]


def are_numerals(texts: pd.Series) -> bool:
    """Tell whether a column's distinct texts are numerals, perhaps with slips among them."""
    is_numeral = pd.to_numeric(texts, errors="coerce").notna()
    return bool(is_numeral.mean() >= 0.5) and not _are_bins(texts)


def _are_bins(texts: pd.Series) -> bool:
    """Tell whether they are like 0, 1-2 and 3+."""
    is_range = texts.str.fullmatch(r"\d+(?:\+|[-–]\d+)")
    return bool(len(texts) <= MANY and is_range.any() and (is_range | texts.str.isdigit()).all())


def check_categories(texts: pd.Series, name: str) -> None:
    """Refuse a column's distinct texts if most are numbers or dates, or two are spelled alike."""
    if _are_bins(texts):
        return
    # Patterns take quadratic time in a text's length, and a thousand texts tell enough.
    some = texts[:1000].str.normalize("NFKC").str.strip().str[:200]
    n_numbers = some.str.replace(r"\D", "", regex=True).nunique()
    for pattern, least, cause, advice in _KINDS:
        matches = some.str.fullmatch(pattern)
        if n_numbers >= least and matches.mean() > 0.5:
            example = texts[matches.idxmax()]
            raise ValueError(f"{name} holds {cause}, such as {example!r}. {advice} {AS_CATEGORIES}")
    plain = texts.str.normalize("NFKC").str.replace(_INVISIBLE, "", regex=True)
    plain = plain.str.split().str.join(" ").str.replace(r"(?<=\w\w)\.$", "", regex=True)
    spellings = plain if plain.str.fullmatch(_GENOTYPE).all() else plain.str.casefold()
    if (is_repeat := spellings.duplicated()).any():
        first, second = texts[spellings == spellings[is_repeat.idxmax()]].iloc[:2]
        raise ValueError(
            f"{name} spells one category in two ways, {first!r} and {second!r}. Make them one, as "
            f"with .str.strip().str.lower(). {AS_CATEGORIES}"
        )
