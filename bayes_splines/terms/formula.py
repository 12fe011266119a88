"""Reading formulas. A formula is data: it is parsed, and no part of it is ever evaluated."""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from bayes_splines.errors import InputError, unknown
from bayes_splines.inputs.columns import Role
from bayes_splines.inputs.transforms import TRANSFORMS, Applied, source_of
from bayes_splines.terms import TERMS, dialects
from bayes_splines.terms.calls import Call, Grammar

MAX_LENGTH = 20_000
MAX_TERMS = 200
GRAMMARS = {key: kind.grammar for key, kind in TERMS.items()}
FUNCTIONS = list(dict.fromkeys(grammar.function for grammar in GRAMMARS.values()))

_TOKEN = re.compile(
    r"""\s*(?: `(?P<quoted>[^`]+)`
             | (?P<literal>"[^"\\]*" | '[^'\\]*' | (?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
             | (?P<name>[^\W\d][\w.]*)
             | (?P<sign>[-+*:~=,()\[\]]) )""",
    re.VERBOSE,
)
_CONSTANTS = {"None": None, "True": True, "False": False}


@dataclass(frozen=True)
class Formula:
    """A response and the terms that add up to its predictor, beside an intercept."""

    response: str
    terms: tuple[Call, ...]


def parse(text: str) -> Formula:
    """Read `response ~ terms`.

    Examples
    --------
    >>> parse("y ~ s(`wind speed`, k=12)").terms
    (Call(function='s', columns=(('wind speed', 'number'),), options={'k': 12}),)
    """
    with _advising(text):
        return _whole(_Reader(text), text)


def _whole(reader: "_Reader", text: str) -> Formula:
    """Read a whole formula: one response, a '~', and the terms."""
    if reader.source.count("~") != 1:
        raise InputError(f"The formula {text!r} needs one '~', as in 'y ~ s(x)'.")
    split = reader.source.index("~")
    response = reader.name(reader.tree(reader.source[:split]))
    if response is None:
        raise reader.refusal(
            f"the left of '~' must be one column, or its {', '.join(TRANSFORMS)}; compute anything "
            "else in the data first"
        )
    return Formula(response, reader.terms(reader.source[split + 1 :]))


def parse_terms(text: str) -> tuple[Call, ...]:
    """Read a right-hand side alone, with or without its '~'."""
    with _advising(text):
        reader = _Reader(text)
        return reader.terms(reader.source[1:] if reader.source[:1] == ["~"] else reader.source)


@contextmanager
def _advising(text: str) -> Iterator[None]:
    """If the formula is refused and is in another package's dialect, give our spelling."""
    try:
        yield
    except InputError:
        words = dialects.advice(text) if isinstance(text, str) and len(text) <= 2000 else None
        if words:
            raise InputError(f"Cannot read the formula {text[:200]!r}: {words}.") from None
        raise


def columns_used(terms: tuple[Call, ...]) -> tuple[tuple[str, Role], ...]:
    """Return the name and role of each column that some terms read, without repeats."""
    return tuple(dict.fromkeys(use for term in terms for use in term.uses))


def taken_as_written(terms: tuple[Call, ...]) -> set[str]:
    """The columns in `C()`, whose labels are levels however alike they look."""
    groups = {name for term in terms if term.options.get("as_written") for name, _ in term.columns}
    return groups | {name for name, role in columns_used(terms) if role == "factor"}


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
        self.references: list[tuple[str, Any]] = []
        position = 0
        end = len(text.rstrip())
        while position < end:
            token = _TOKEN.match(text, position)
            if token is None:
                sign = text[position:].lstrip()[0]
                raise self.refusal(
                    f"{sign!r} has no meaning here; put an odd column name in backticks"
                )
            position = token.end()
            name = token["quoted"] or token["name"]
            if name:
                placeholder = f"v{len(self.names)}"
                self.source.append(placeholder)
                self.names[placeholder] = name
            else:
                # '**' binds more tightly than '*', as ':' must.
                self.source.append(token["literal"] or token["sign"].replace(":", "**"))

    def refusal(self, cause: str) -> InputError:
        return InputError(f"Cannot read the formula {self.text[:200]!r}: {cause}.")

    def tree(self, source: list[str]) -> ast.expr:
        """Parse some of the formula's tokens into a Python syntax tree, which is never run."""
        try:
            return ast.parse(" ".join(source), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self.refusal(
                "check its brackets and signs, and put a name that has spaces in backticks"
            ) from None

    def name(self, node: ast.expr) -> str | None:
        """Return the column that a node names, as in `x` or `log(x)`, or None if it names none."""
        match node:
            case ast.Name(id=name):
                return self.names[name]
            case ast.Call(func=ast.Name(id=function)) if self.names[function] in TRANSFORMS:
                if node.keywords or [type(each) for each in node.args] != [ast.Name]:
                    raise self.refusal(f"{self.names[function]}() takes one column name")
                return Applied(self.names[function], str(self.name(node.args[0])))
        return None

    def terms(self, source: list[str]) -> tuple[Call, ...]:
        """Read a right-hand side's tokens as calls, and keep the first of any that repeat."""
        if sum(map(source.count, ("+", "*", "**"))) > MAX_TERMS:
            raise self.refusal(f"it has more than {MAX_TERMS} terms")
        terms: dict[object, Call] = {}
        for term in self._expand(self.tree(source)):
            if term.function == "C":
                # a:b and b:a are one term.
                terms.setdefault(frozenset(name for name, _ in term.columns), term)
            else:
                terms.setdefault(repr(term), term)
        if len(terms) > MAX_TERMS:
            raise self.refusal(f"it has more than {MAX_TERMS} terms")
        return tuple(map(self._with_references, terms.values()))

    def _with_references(self, call: Call) -> Call:
        """Give a call the reference level of each of its factors, from anywhere in the formula."""
        names = [name for name, _ in call.uses]
        references = tuple((name, level) for name, level in self.references if name in names)
        return replace(call, references=references)

    def _expand(self, node: ast.expr) -> list[Call]:
        """Expand sums and products into a list of calls, as R does: a*b is a + b + a:b."""
        column = self.name(node)
        if column is not None:
            return [Call("C", ((column, "any"),))]
        match node:
            case ast.Constant(value=1):
                return []
            case ast.Constant(value=0) | ast.BinOp(op=ast.Sub()) | ast.UnaryOp(op=ast.USub()):
                raise self.refusal("terms cannot be removed, and every model has an intercept")
            case ast.BinOp(op=ast.Add()):
                return self._expand(node.left) + self._expand(node.right)
            case ast.BinOp(op=ast.Mult() | ast.Pow()):
                left = self._expand(node.left)
                right = self._expand(node.right)
                if len(left) * len(right) > MAX_TERMS:
                    raise self.refusal(f"it has more than {MAX_TERMS} terms")
                crossed = [self._interaction(*pair) for pair in product(left, right)]
                return [*left, *right, *crossed] if isinstance(node.op, ast.Mult) else crossed
            case ast.Call(func=ast.Name(id=name)):
                return [self._call(self.names[name], node)]
        raise self.refusal("it may hold only columns and the terms " + ", ".join(FUNCTIONS))

    def _interaction(self, left: Call, right: Call) -> Call:
        """Return the product of two linear terms or factors. Smooths cannot be multiplied."""
        if left.function != "C" or right.function != "C":
            raise self.refusal("let a smooth vary with another column by s(x, by=g) or te(x, z)")
        return Call("C", tuple(dict.fromkeys(left.columns + right.columns)))

    def _call(self, function: str, node: ast.Call) -> Call:
        """Read a term such as `s(x, k=10)`, and check it against its kind's grammar."""
        if function not in FUNCTIONS:
            error = unknown("term", function, [*FUNCTIONS, *TRANSFORMS])
            raise InputError(f"{error} A formula runs no code: compute new columns in the data.")
        keywords = [self.names.get(keyword.arg or "", "**") for keyword in node.keywords]
        arguments, unnamed = self._unnamed_keywords(node.args, function)
        key = self._kind(function, len(arguments), keywords)
        grammar = GRAMMARS[key]
        columns, options = self._positional(arguments, grammar)
        options |= unnamed

        for name, keyword in zip(keywords, node.keywords, strict=True):
            if name not in grammar.keywords:
                raise unknown(f"keyword of {function}():", name, _keywords(function, key))
            if name in options:
                raise self.refusal(f"{function}() is given {name}= twice")
            if name == "by" and grammar.column_keywords[name] == "group":
                options |= self._combined(keyword.value, name)
            elif name in grammar.column_keywords:
                options[name] = self._column(keyword.value, name, grammar.column_keywords[name])
            else:
                options[name] = self._literal(keyword.value)
        for name in grammar.required:
            if options.get(name) is None:
                raise self.refusal(f"{function}() needs {name}=")

        reference = options.pop("ref", None)
        if isinstance(reference, list):
            raise self.refusal("ref= takes one level")
        if reference is not None:
            name, _ = columns[0]
            self.references.append((name, reference))

        call = Call(key, columns, options)
        for name, role in call.uses:
            if isinstance(name, Applied) and (role in ("factor", "group") or grammar.periodic):
                raise self.refusal(f"{function}() cannot take {name} there; give {name.source}")
        return call

    def _unnamed_keywords(
        self, arguments: list[ast.expr], function: str
    ) -> tuple[list[ast.expr], dict[str, Any]]:
        """Split off values that follow a function's columns unnamed, as the 7 in `lag(x, 7)`."""
        grammar = GRAMMARS[function]
        count = len(grammar.roles)
        if not 0 < len(arguments) - count <= len(grammar.positional):
            return arguments, {}
        values = map(self._literal, arguments[count:])
        return arguments[:count], dict(zip(grammar.positional, values, strict=False))

    def _positional(
        self, arguments: list[ast.expr], grammar: Grammar
    ) -> tuple[tuple[tuple[str, Role], ...], dict[str, Any]]:
        """Read a term's positional arguments. Returns its columns, and any options they imply."""
        names = [name for name in map(self.name, arguments) if name is not None]
        match arguments:
            case [ast.Call() | ast.BinOp(op=ast.Pow()) as inner] if grammar.roles == ("group",):
                # As in re(C(g)) or re(g:h).
                uses = self._columns(inner, grammar.function)
                _, first_role = uses[0]
                options = {"as_written": True} if first_role == "factor" else {}
                return tuple((name, "group") for name, _ in uses), options
        if len(names) < len(arguments):
            raise self.refusal(f"{grammar.function}() takes column names, and then keywords")
        return tuple(zip(names, grammar.roles, strict=False)), {}

    def _kind(self, function: str, count: int, keywords: list[str]) -> str:
        """Return the key in `TERMS` of the term that a function means, given its arguments.

        Among the kinds that take `count` columns, it is the last whose required keywords are given.
        """
        counts = {}
        for key, grammar in GRAMMARS.items():
            if grammar.function == function:
                most = len(grammar.roles)
                counts[key] = range(most - grammar.optional, most + 1)
        keys = [key for key in counts if count in counts[key]]
        if not keys:
            allowed = sorted(set().union(*counts.values()))
            wanted = " or ".join(map(str, allowed)) + " column names"
            if allowed == [1]:
                wanted = "one column name"
            raise self.refusal(f"{function}() takes {wanted}, and then keywords")
        for key in reversed(keys):
            if set(GRAMMARS[key].required) <= set(keywords):
                return key
        return keys[0]

    def _column(self, node: ast.expr, keyword: str, role: Role) -> tuple[str, Role]:
        """Read the column that a keyword names. It has the given `role`, unless C() states one."""
        match node:
            case ast.Constant(value=str(name)):
                return name, role
            case ast.Name() | ast.Call():
                name, stated = self._columns(node, keyword)[0]
                return name, role if stated == "any" or keyword == "group" else stated
        raise self.refusal(f"{keyword}= takes one column, or C(column)")

    def _combined(self, node: ast.expr, keyword: str) -> dict[str, tuple[str, Role]]:
        """An option for each column of groups in `g:h`, the first under the keyword itself."""
        if not isinstance(node, ast.BinOp):
            return {keyword: self._column(node, keyword, "group")}
        uses = self._columns(node, keyword)
        if len(uses) > 3:
            raise self.refusal(f"{keyword}= combines at most three columns")
        keys = keyword, f"second {keyword}", f"third {keyword}"
        roles = ((name, "group" if role == "any" else role) for name, role in uses)
        return dict(zip(keys, roles, strict=False))

    def _columns(self, node: ast.expr, place: str) -> tuple[tuple[str, Role], ...]:
        """Read `g`, `C(g)` or `g:h` as names and roles. `place` names the argument in an error."""
        match self._expand(node):
            case [Call("C", columns)]:
                return columns
        raise self.refusal(f"{place} takes one column, or C(column)")

    def _literal(self, node: ast.expr) -> Any:
        """Read a keyword's value: a number, text, True, False, None, or a list of those."""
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


def _keywords(function: str, key: str) -> list[str]:
    """List the keywords to suggest for a kind of term.

    A function's plain kind, as `s(x)` is, also lists those that select another, such as `group`.
    """
    keywords = list(GRAMMARS[key].keywords)
    if key == function:
        for grammar in GRAMMARS.values():
            if grammar.function == function:
                keywords += grammar.required
    return list(dict.fromkeys(keywords))


def single_predictor(formula: str, who: str) -> str:
    """The x of a formula that must be 'y ~ x'."""
    match parse(formula).terms:
        case [Call(columns=[(name, "any")])] if name == source_of(name):
            return name
    raise InputError(f"{who} takes one plain column, as in 'y ~ x', not {formula!r}.")
