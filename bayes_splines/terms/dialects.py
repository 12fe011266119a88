"""What people type from mgcv, lme4, brms or patsy, and how it is written here."""

import re

from bayes_splines.terms import TERMS
from bayes_splines.terms.calls import Call
from bayes_splines.terms.writing import quote

_NAME = r"(`[^`]+`|[^\W\d][\w.]*)"
_CALL = r"(?<![\w.`])"
_BASES = {
    "cr|cs": "basis='natural'",
    "ps": "penalty='difference'",
    "cc|cp": "cyclic(x, period=...), with the length of the cycle",
    "re": "re(g), or re(g, slope=x) for levels and slopes together",
    "fs|sz": "s(x, group=g)",
    "ad": "adaptive=True, though the default weighs that too",
    "tp|ts|bs": "plain s(x), or s(x, z) for a map",
}
_BY_LEVEL = (
    "write s({x}, by={factor}) for a curve for each of a few levels, or s({x}, group={g}) for "
    "many groups whose curves are shrunk towards a common one"
)
# In order: a pattern, and the advice, into which its groups are put.
_ADVICE = [
    (rf"\(\s*1\s*\|\s*{_NAME}\s*/\s*{_NAME}\s*\)", r"write re(\1) + re(\1:\2)"),
    (r"\(\s*1\s*\|\s*([^()|]+?)\s*\)", r"write re(\1)"),
    (rf"\(\s*(?:1\s*\+\s*)?{_NAME}\s*\|\s*([^()|]+?)\s*\)", r"write re(\2, slope=\1)"),
    (r"\|\s*trials", "give trials='n' to fit(), with family='binomial'"),
    (r"\|\s*cens", "give censored='c' to fit()"),
    (
        r"\|",
        "write re(g) or re(g, slope=x). A group has one slope, which is correlated with its level",
    ),
    *(
        (rf"\bbs\s*=\s*['\"](?:{code})['\"]", f"in place of bs=, write {ours}")
        for code, ours in _BASES.items()
    ),
    (
        r"\bbs\s*=\s*c\(",
        "a tensor product's margins are natural splines, or cyclic as in period=[None, 12]",
    ),
    (r"\bbs\s*=", "there is no such basis; basis= takes 'bspline', 'natural' or 'truncated'"),
    (r"(?<=[=,\s])c\(([^()]*)\)", r"write the list as [\1]"),
    (r"\bfx\s*=", "for no penalty, write penalty=None"),
    (r"=\s*(?:TRUE|FALSE|NULL)\b", "write True, False or None"),
    (
        rf"{_CALL}bs\(\s*{_NAME}\s*,\s*df\s*=\s*(\d+)",
        r"write s(\1), or unpenalized s(\1, k=\2 + 1, penalty=None), as k counts the constant",
    ),
    (
        rf"{_CALL}bs\(\s*{_NAME}",
        r"write s(\1), or without a penalty s(\1, knots=[...], penalty=None)",
    ),
    (
        rf"{_CALL}(?:ns|cr|rcs)\(\s*{_NAME}",
        r"write s(\1, basis='natural'), with penalty=None and k=df + 1 for no penalty",
    ),
    (rf"{_CALL}cc\(\s*{_NAME}", r"write cyclic(\1, period=...), with the length of the cycle"),
    (rf"{_CALL}t2\(", "write te()"),
    (
        rf"{_CALL}(?:s|te|ti)\(\s*{_NAME}\s*,\s*(?:C|factor|as\.factor)\(\s*{_NAME}\s*\)",
        _BY_LEVEL.format(x=r"\1", g=r"\2", factor=r"C(\2)"),
    ),
    (rf"{_CALL}(?:poly|lo|gp)\(\s*{_NAME}", r"write s(\1), which finds the curve's shape itself"),
    (rf"{_CALL}(?:as\.factor|factor)\(\s*{_NAME}", r"write C(\1)"),
    (rf"{_CALL}np\.(log|log1p|log10|sqrt)\(", r"write \1()"),
    (
        rf"{_CALL}(?:scale|center|standardize)\(",
        "no fit depends on a column's units, so give it as it is",
    ),
    (rf"{_CALL}Q\(", "put an odd column name in backticks"),
    (
        rf"{_CALL}I\(|\^|\*\s*\*",
        "a formula does no arithmetic, so compute that column, or let s(x) find the curve",
    ),
    (rf"{_CALL}cbind\(", "give the successes as the response, and trials='n' to fit()"),
    (
        rf"{_CALL}Surv\(",
        "give the time as the response, and family='hazard', event='status' to fit()",
    ),
    (rf"{_CALL}crossbasis\(\s*{_NAME}", r"write lag(\1, 21, time=...), with the longest lag"),
    (r"\|\s*se\(", "give the column of standard errors to fit(), as se='name'"),
    (r"\bdf\s*=", "give k=, the number of basis functions, or edf= to least_squares()"),
    (r"\bsp\s*=", "λ is estimated; to fix it, give lam= to least_squares()"),
    (
        r"[,(]\s*m\s*=",
        "choose the penalty with penalty='curvature' or 'slope', and the degree with degree=",
    ),
    (
        r"-\s*1\s*(?:$|\+)|(?:~|\+|^)\s*0\s*(?:$|\+)",
        "every model has an intercept, on which smooths are centred; predict() gives the means",
    ),
    (r"(?:~|\+)\s*\.\s*(?:$|[-+])", "name each column, since each may want its own kind of term"),
    (rf"{_NAME}\s*/\s*{_NAME}", r"for nesting write \1 + \1:\2, and compute a ratio in the data"),
]
_FAMILIES = {
    "normal": "gaussian",
    "scat": "student_t",
    "t": "student_t",
    "nb": "negative_binomial",
    "negbinomial": "negative_binomial",
    "quasipoisson": "negative_binomial",
    "bernoulli": "binomial",
    "logistic": "binomial",
    "tw": "tweedie",
    "betar": "beta",
    "multinom": "categorical",
    "multinomial": "categorical",
    "ocat": "ordinal",
    "cumulative": "ordinal",
    "zinb": "zero_inflated_negative_binomial",
    "cox": "hazard",
    "cox.ph": "hazard",
    "coxph": "hazard",
}


def for_family(name: str) -> str | None:
    """Return a sentence that names our counterpart of another package's family, if it has one."""
    name = name.lower().removesuffix("()")
    if name == "ziplss":
        return (
            "mgcv's is a hurdle model, in which every zero comes from the hurdle, and there is "
            "none for counts here. 'zero_inflated_poisson' is another model, in which the counts "
            "can be zero too, so its coefficients mean something else."
        )
    if name == "cnorm":
        return "Here it is 'gaussian', with censored=."
    if name == "zip":
        return "Here it is 'zero_inflated_poisson', though mgcv's ziP is a hurdle model."
    return f"Here it is {_FAMILIES[name]!r}." if name in _FAMILIES else None


def for_labels(calls: tuple[Call, ...], labels: str) -> str | None:
    """Return advice for a column of labels that was given as an axis of a surface, if it was."""
    for call in calls:
        axes = [name for name, role in call.columns if role == "number"]
        others = [name for name in axes if name != labels]
        if labels in axes and others:
            function = TERMS[call.function].grammar.function
            ours = _BY_LEVEL.format(x=quote(others[0]), g=quote(labels), factor=quote(labels))
            return f"and each axis of {function}() must be a number. In its place, {ours}"
    return None


def advice(formula: str) -> str | None:
    """Return our spelling of what an unreadable formula seems to mean, if a pattern matches."""
    for pattern, words in _ADVICE:
        match = re.search(pattern, formula)
        if match:
            text = match.expand(words)
            # Work out any sum in the advice, such as k=5 + 1.
            return re.sub(r"k=(\d+) \+ 1", lambda sum_: f"k={int(sum_[1]) + 1}", text)
    return None
