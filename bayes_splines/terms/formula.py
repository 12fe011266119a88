"""Reading formulas. A formula is data: it is parsed, and no part of it is ever evaluated."""

import ast
import re
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from bayes_splines.errors import InputError, unknown
from bayes_splines.inputs.columns import Role

MAX_LENGTH = 20_000
MAX_TERMS = 200

KEYWORDS = {
    "s": ("k", "basis", "degree", "knots", "penalty", "by", "shape"),
    "piecewise": ("knots", "degree", "by"),
    "cyclic": ("period", "k", "penalty", "by"),
    "breaks": ("n",),
    "re": (),
    "C": (),
}
_REQUIRED = {"piecewise": "knots", "cyclic": "period"}
_TOKEN = re.compile(
    r"""\s*(?: `(?P<quoted>[^`]+)`
             | (?P<literal>"[^"\\]*" | '[^'\\]*' | (?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
             | (?P<name>[^\W\d][\w.]*)
             | (?P<sign>[-+*:~=,()\[\]]) )""",
    re.VERBOSE,
)
_CONSTANTS = {"None": None, "True": True, "False": False}


@dataclass(frozen=True)
class Call:
    """A term such as `s(x, k=20)`: its function, its column and its keywords."""

    function: str
    column: str
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def uses(self) -> list[tuple[str, Role]]:
        own: Role = "group" if self.function == "re" else "number"
        by = self.options.get("by")
        return [(self.column, own), *([by] if by else [])]


@dataclass(frozen=True)
class Product:
    """A linear term, a factor, or an interaction of them."""

    factors: tuple[tuple[str, Role], ...]

    @property
    def uses(self) -> list[tuple[str, Role]]:
        return list(self.factors)

    @property
    def names(self) -> frozenset[str]:
        return frozenset(name for name, _ in self.factors)


type TermSpec = Call | Product


@dataclass(frozen=True)
class Formula:
    """A response and the terms that add up to its predictor, beside an intercept."""

    response: str
    terms: tuple[TermSpec, ...]


def parse(text: str) -> Formula:
    """Read `response ~ terms`.

    Examples
    --------
    >>> parse("y ~ s(`wind speed`, k=12)").terms
    (Call(function='s', column='wind speed', options={'k': 12}),)
    """
    reader = _Reader(text)
    if reader.source.count("~") != 1:
        raise InputError(f"The formula {text!r} needs one '~', as in 'y ~ s(x)'.")
    split = reader.source.index("~")
    response = reader.tree(reader.source[:split])
    if not isinstance(response, ast.Name):
        raise reader.refusal("the left of '~' must be one column; compute it in the data first")
    formula = Formula(reader.names[response.id], reader.terms(reader.source[split + 1 :]))
    if formula.response in [name for name, _ in columns_used(formula.terms)]:
        raise reader.refusal(f"{formula.response!r} stands on both sides")
    return formula


def parse_terms(text: str) -> tuple[TermSpec, ...]:
    """Read a right-hand side alone, with or without its '~'."""
    reader = _Reader(text)
    return reader.terms(reader.source[1:] if reader.source[:1] == ["~"] else reader.source)


def columns_used(terms: tuple[TermSpec, ...]) -> tuple[tuple[str, Role], ...]:
    return tuple(dict.fromkeys(use for term in terms for use in term.uses))


def taken_as_written(terms: tuple[TermSpec, ...]) -> set[str]:
    """The columns in `C()`, whose labels are levels however alike they look."""
    groups = {
        term.column for term in terms if isinstance(term, Call) and term.options.get("as_written")
    }
    return groups | {name for name, role in columns_used(terms) if role == "factor"}


def quote(name: str) -> str:
    """A column's name as it is written in a formula."""
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"


class _Reader:
    """Rewrites a formula as Python syntax for `ast`, with a placeholder for each name."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise InputError(
                f"A formula is text, such as 'y ~ s(x)' or for sigma= 's(x)', not a "
                f"{type(text).__name__}. The formula comes first, and then the data."
            )
        if len(text) > MAX_LENGTH:
            raise InputError(f"The formula is past the limit of {MAX_LENGTH:,} characters.")
        self.text = text
        self.names: dict[str, str] = {}
        self.source: list[str] = []
        position, end = 0, len(text.rstrip())
        while position < end:
            token = _TOKEN.match(text, position)
            if token is None:
                sign = text[position:].lstrip()[0]
                raise self.refusal(
                    "write random intercepts as re(g)"
                    if sign == "|"
                    else f"{sign!r} has no meaning here; put an odd column name in backticks"
                )
            position = token.end()
            if name := token["quoted"] or token["name"]:
                self.source.append(f"v{len(self.names)}")
                self.names[self.source[-1]] = name
            else:
                # '**' binds more tightly than '*', as ':' must.
                self.source.append(token["literal"] or token["sign"].replace(":", "**"))

    def refusal(self, cause: str) -> InputError:
        return InputError(f"Cannot read the formula {self.text[:200]!r}: {cause}.")

    def tree(self, source: list[str]) -> ast.expr:
        try:
            return ast.parse(" ".join(source), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self.refusal(
                "check its brackets and signs, and put a name that has spaces in backticks"
            ) from None

    def terms(self, source: list[str]) -> tuple[TermSpec, ...]:
        if sum(map(source.count, ("+", "*", "**"))) > MAX_TERMS:
            raise self.refusal(f"it has more than {MAX_TERMS} terms")
        terms: list[TermSpec] = []
        for term in self._expand(self.tree(source)):
            repeated = isinstance(term, Product) and any(
                isinstance(other, Product) and other.names == term.names for other in terms
            )
            if not repeated and term not in terms:
                terms.append(term)
            if len(terms) > MAX_TERMS:
                raise self.refusal(f"it has more than {MAX_TERMS} terms")
        return tuple(terms)

    def _expand(self, node: ast.expr) -> list[TermSpec]:
        match node:
            case ast.Constant(value=1):
                return []
            case ast.Constant(value=0) | ast.BinOp(op=ast.Sub()) | ast.UnaryOp(op=ast.USub()):
                raise self.refusal("terms cannot be removed, and every model has an intercept")
            case ast.Name(id=name):
                return [Product(((self.names[name], "any"),))]
            case ast.BinOp(op=ast.Add()):
                return self._expand(node.left) + self._expand(node.right)
            case ast.BinOp(op=ast.Mult() | ast.Pow()):
                left, right = self._expand(node.left), self._expand(node.right)
                if len(left) * len(right) > MAX_TERMS:
                    raise self.refusal(f"it has more than {MAX_TERMS} terms")
                crossed = [self._interaction(*pair) for pair in product(left, right)]
                return [*left, *right, *crossed] if isinstance(node.op, ast.Mult) else crossed
            case ast.Call(func=ast.Name(id=name)):
                return [self._call(self.names[name], node)]
        raise self.refusal("it may hold only columns and the terms " + ", ".join(KEYWORDS))

    def _interaction(self, left: TermSpec, right: TermSpec) -> TermSpec:
        if isinstance(left, Call) or isinstance(right, Call):
            raise self.refusal("let a smooth vary with another column by s(x, by=g)")
        return Product(tuple(dict.fromkeys(left.factors + right.factors)))

    def _call(self, function: str, node: ast.Call) -> TermSpec:
        if function not in KEYWORDS:
            error = unknown("term", function, KEYWORDS)
            raise InputError(f"{error} A formula runs no code: compute new columns in the data.")
        match node.args:
            case [ast.Call() as inner] if function == "re" and not node.keywords:
                return Call("re", self._by(inner)[0], {"as_written": True})
        if len(node.args) != 1 or not isinstance(node.args[0], ast.Name):
            raise self.refusal(f"{function}() takes one column name, and then keywords")
        column = self.names[node.args[0].id]
        options = {}
        for keyword in node.keywords:
            name = self.names.get(keyword.arg or "", "**")
            if name not in KEYWORDS[function]:
                raise unknown(f"keyword of {function}():", name, KEYWORDS[function])
            if name in options:
                raise self.refusal(f"{function}() is given {name}= twice")
            options[name] = (self._by if name == "by" else self._literal)(keyword.value)
        if function in _REQUIRED and options.get(_REQUIRED[function]) is None:
            raise self.refusal(f"{function}() needs {_REQUIRED[function]}=")
        if function == "C":
            return Product(((column, "factor"),))
        return Call(function, column, options)

    def _by(self, node: ast.expr) -> tuple[str, Role]:
        match node:
            case ast.Constant(value=str(name)):
                return name, "any"
            case ast.Name() | ast.Call():
                (term,) = self._expand(node)
                if isinstance(term, Product):
                    return term.factors[0]
        raise self.refusal("by= takes one column, or C(column)")

    def _literal(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(value) | float(value))):
                return -value
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self._literal(item) for item in items]
            case ast.Name(id=name) if self.names[name] in _CONSTANTS:
                return _CONSTANTS[self.names[name]]
        raise self.refusal("a keyword takes a number, quoted text, a list of them, or None")
