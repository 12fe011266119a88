"""The terms of a linear predictor, in the words of a paper."""

from collections import defaultdict

from bayes_splines.report.wording import listed, with_article
from bayes_splines.terms.breaks import Breaks
from bayes_splines.terms.design import Design
from bayes_splines.terms.groups import RandomCurves, RandomSlopes
from bayes_splines.terms.lag import Lag
from bayes_splines.terms.linear import Linear
from bayes_splines.terms.random_effect import RandomEffect
from bayes_splines.terms.smooth import Smooth
from bayes_splines.terms.surface import Surface
from bayes_splines.terms.term import Term

_DEGREES = {1: "linear", 2: "quadratic", 3: "cubic"}
_BASES = {
    "bspline": "{degree} B-spline",
    "truncated": "{degree} truncated power spline",
    "natural": "natural {degree} spline",
    "cyclic": "cyclic {degree} spline",
}
_PENALTIES = {
    "curvature": "a penalty on the integrated squared second derivative (Wand and Ormerod 2008)",
    "difference": "a penalty on second differences of the coefficients (Eilers and Marx 1996)",
    "ridge": "a ridge penalty on the knot coefficients (Ruppert, Wand and Carroll 2003)",
    "slope": "a penalty on the squared departure of the slope from its mean",
    "amplitude": "a penalty on the squared departure from a straight line",
    "third derivative": "a penalty on the integrated squared third derivative",
    None: "no penalty",
}
_SURFACES = {
    "s": "a thin plate regression spline (Wood 2003)",
    "te": "a tensor product of cubic splines (Wood 2017)",
    "ti": "a tensor product interaction of cubic splines (Wood 2017)",
}


def contents(design: Design) -> str:
    """List what a linear predictor holds, as in "an intercept and a linear term in age"."""
    phrases = ["an intercept"]
    phrases += [_phrase(term) for term in design.terms if term.width or isinstance(term, Breaks)]
    phrases += [f"the offset {x.name}" for x in design.offsets]
    if any("," in phrase or " and " in phrase for phrase in phrases) and len(phrases) > 2:
        return f"{'; '.join(phrases[:-1])}; and {phrases[-1]}"
    return listed(phrases)


def bases(smooths: list[tuple[str, Smooth]]) -> list[str]:
    """State the basis and penalty of some labelled smooths, in a sentence for those that agree."""
    labels_by_basis = defaultdict(list)
    for label, smooth in smooths:
        labels_by_basis[_basis(smooth)].append(label)
    sentences = []
    for basis, labels in labels_by_basis.items():
        if len(labels) == len(smooths):
            subject = "The smooth" if len(smooths) == 1 else "Each smooth"
        else:
            subject = f"The smooth {labels[0]}" if len(labels) == 1 else f"Each of {listed(labels)}"
        sentences.append(f"{subject} was a {basis}.")
    return sentences


def _phrase(term: Term) -> str:
    """Say what one term is, in a noun phrase."""
    if isinstance(term, Linear):
        return _linear_phrase(term)
    if isinstance(term, Smooth):
        return _smooth_phrase(term)
    if isinstance(term, RandomEffect):
        return _random_phrase(term)
    if isinstance(term, Surface):
        axes = listed([x.name for x in term.axes])
        size = "×".join(map(str, term.size))
        kind = _SURFACES[term.grammar.function]
        return f"{kind} in {axes}{_by_phrase(term)}, with {size} basis functions"
    if isinstance(term, Lag):
        return _lag_phrase(term)
    if isinstance(term, Breaks):
        points = "one change point" if term.count == 1 else f"{term.count} change points"
        return f"a continuous piecewise linear function of {term.x.name} with {points}"
    return f"the term {term.written}"


def _linear_phrase(term: Linear) -> str:
    """Say whether a term is a number, a factor or an interaction."""
    first, *others = term.predictors
    if others:
        return f"the interaction of {listed([x.name for x in term.predictors])}"
    if first.categorical:
        return f"the factor {first.name} ({len(first.levels)} levels)"
    return f"a linear term in {first.name}"


def _smooth_phrase(term: Smooth) -> str:
    """Say of what a smooth is a function, with any constraint, log axis and rough spots."""
    spline = term.spline
    name = term.axis.describe(spline.x.name) if term.axis else spline.x.name
    kind = with_article(" ".join([*spline.shape.words, "smooth"]))
    if term.periodic:
        kind = "a periodic smooth"
    elif term.basis.penalty is None:
        kind = "a spline"
    phrase = f"{kind} function of {name}{_by_phrase(term)}"
    if term.periodic:
        phrase += f" (period {term.options['period']})"
    if spline.spots:
        stretches = "one stretch" if len(spline.spots) == 1 else f"{len(spline.spots)} stretches"
        phrase += f", with extra curvature allowed in {stretches}"
    return phrase


def _lag_phrase(term: Lag) -> str:
    """Say over which lags an exposure acts, and how its effect is built and penalized."""
    exposure = "a line in the exposure"
    if not term.linear:
        exposure = (
            f"a natural spline in the exposure ({term.size[0]} functions, with separate penalties "
            "on its line and on its curvature in each 5% tail and between them)"
        )
    within = f" within each {listed([x.name for x in term.by])}" if term.by else ""
    return (
        f"a distributed lag of {term.x.name} over 0 to {term.history.longest} steps of "
        f"{term.step_in_words}{within}, as the product of {exposure} and a natural "
        f"spline ({term.delay.size} functions) in log(1 + lag), with a penalty on the latter's "
        "curvature and a ridge that grew as (1 + lag)²"
    )


def _by_phrase(term: Smooth | Surface) -> str:
    """Say what `by=` does to a curve or a surface, or nothing if it has none."""
    if term.by is None:
        return ""
    if not term.by.categorical:
        return f" multiplied by {term.by.name}"
    if term.shared in (True, "curve"):
        return f" for the departure of each level of {term.by.name} from their average"
    return f" for each level of {term.by.name}"


def _random_phrase(term: RandomEffect) -> str:
    """Say what varies at random between groups, and how many groups there are."""
    groups = f"{term.grouping.name} ({len(term.grouping.levels):,} groups)"
    if isinstance(term, RandomCurves):
        basis = f"{term.size[0]} basis functions and {_PENALTIES[term.spline.basis.penalty]}"
        return f"a random curve in {term.x.name} for each {groups}, with {basis}"
    if isinstance(term, RandomSlopes):
        return f"a correlated random intercept and slope in {term.x.name} for each {groups}"
    return f"a random intercept for each {groups}"


def _basis(smooth: Smooth) -> str:
    """Describe a smooth's basis, as in "cubic B-spline with 20 basis functions and no penalty"."""
    basis = smooth.basis
    degree = basis.splines.degree
    kind = _BASES[basis.kind].format(degree=_DEGREES.get(degree, f"degree-{degree}"))
    features = [f"{basis.size} basis functions"]
    knots = smooth.options.get("knots")
    if isinstance(knots, list):
        features.append(f"knots at [{', '.join(map(str, knots))}]")
    features.append(_PENALTIES[basis.penalty])
    return f"{kind} with {listed(features)}"
