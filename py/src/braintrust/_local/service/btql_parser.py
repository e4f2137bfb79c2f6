"""The simple SQL and pipe forms of BTQL, parsed into the tree form. The rest is a 501, and a typo a 400."""

import json
import re
from collections.abc import Callable
from typing import Any

from braintrust._local.http_types import Json, Refusal, unsupported

_TOKEN = re.compile(
    r"""--[^\n]*|('(?:[^'\\]|''|\\['"\\])*'|"(?:[^"\\]|\\['"\\])*"|[0-9]+(?:\.[0-9]+)?|\w+|[!<>]=|<>|=>|\S)"""
)
_COMPARISONS = {"=": "eq", "!=": "ne", "<>": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_CONSTANTS = {"null": None, "true": True, "false": False}
_SQL_CLAUSES = {
    "select": "select",
    "from": "from",
    "where": "filter",
    "order by": "sort",
    "limit": "limit",
    "offset": "cursor",
}
# Where the parser is stuck at or just after one of these, the query may well be valid.
_UNIMPLEMENTED = re.compile(
    r"""with|distinct|group|having|left|right|inner|outer|cross|full|join|union|intersect|except|over|nulls|not|in
    |i?like|match|includes|contains|between|case|cast|interval|exists|(table)?sample|(un)?pivot|dimensions|measures
    |final_filter|preview_length|inference|weighted_sample|custom_columns|comparison_key|weighted_scores""",
    re.IGNORECASE | re.VERBOSE,
)
_UNIMPLEMENTED_SYMBOL = re.compile(r"""[*/%?\[{`:]|".*"|\|""")


def parse_query(text: str) -> Json:
    return _Parser(text).query()


def parse_expression(text: str) -> Json:
    parser = _Parser(text)
    expression = parser.expression()
    parser.expect("")
    return expression


def _literal(value: Any) -> Json:
    return {"op": "literal", "value": value}


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = [token for token in _TOKEN.findall(text) if token]
        self._at = 0
        # In SQL, double quotes name a column.
        self._quotes = "'\"" if self._peek(1) == ":" else "'"

    def _peek(self, ahead: int = 0) -> str:
        at = self._at + ahead
        return self._tokens[at] if at < len(self._tokens) else ""

    def _accept(self, words: str) -> bool:
        wanted = words.split(" ")
        if any(self._peek(ahead).lower() != word for ahead, word in enumerate(wanted)):
            return False
        self._at += len(wanted)
        return True

    def _stuck(self) -> Refusal:
        before, token, after = self._peek(-1) if self._at else "", self._peek(), self._peek(1)
        rest = " ".join(self._tokens[self._at : self._at + 6])
        may_be_valid = (
            token
            and (
                _UNIMPLEMENTED.fullmatch(token)
                or _UNIMPLEMENTED_SYMBOL.fullmatch(token)
                or _UNIMPLEMENTED.fullmatch(before)
                # A call or a source with other arguments than one, a subquery, or an alias without `as`.
                or (token in ",)" and self._tokens[: self._at].count("(") > self._tokens[: self._at].count(")"))
                or "( select" in " ".join(self._tokens).lower()
                or (token.isidentifier() and after.lower() in (",", "from", "where", "on"))
            )
        )
        if may_be_valid:
            return unsupported(f"this BTQL, from `{rest}`")
        return Refusal(
            400, f"Syntax error in the query at `{rest}`" if rest else "Syntax error: the query ends too soon"
        )

    def expect(self, words: str) -> None:
        if not self._accept(words):
            raise self._stuck()

    def _word(self) -> str:
        word = self._peek()
        if not word.isidentifier():
            raise self._stuck()
        self._at += 1
        return word

    def _several(self, parse: Callable[[], Any], separator: str = ",") -> list[Any]:
        parsed = [parse()]
        while self._accept(separator):
            parsed.append(parse())
        return parsed

    def query(self) -> Json:
        parsers: dict[str, Callable[[], Any]] = {
            "select": lambda: self._several(self._selection),
            "from": self._source,
            "filter": self.expression,
            "sort": lambda: self._several(self._sort_key),
            "limit": self._constant,
            "cursor": self._constant,
        }
        query: Json = {}
        while self._peek() and not self._accept("; "):
            self._accept("|")
            name = next((name for name in parsers if self._accept(f"{name} :")), None)
            name = name or next((name for words, name in _SQL_CLAUSES.items() if self._accept(words)), None)
            if name is None:
                raise self._stuck()
            if name in query:
                raise Refusal(400, f"The query has two {name} clauses")
            query[name] = parsers[name]()
        if not isinstance(query.get("cursor", ""), str):
            raise unsupported("a numeric OFFSET; page with the cursor")
        return query

    def _selection(self) -> Json:
        if self._accept("*"):
            return {"op": "star"}
        expression = self.expression()
        if self._accept("as"):
            return {"expr": expression, "alias": self._word()}
        if expression["op"] != "ident":
            raise unsupported("a BTQL column that is computed but has no alias")
        return {"expr": expression, "alias": expression["name"][-1]}

    def _source(self) -> Json:
        source: Json = {"op": "function", "name": {"op": "ident", "name": [self._word()]}, "args": []}
        self.expect("(")
        source["args"].append(_literal(self._constant()))
        if self._accept(", shape =>"):
            source["shape"] = self._constant()
        self.expect(")")
        if self._peek().lower() in ("spans", "traces", "summary"):
            source["shape"] = self._word().lower()
        return source

    def _sort_key(self) -> Json:
        expression = self.expression()
        if expression["op"] == "literal":
            raise unsupported("sorting by a column's position")
        return {"expr": expression, "dir": "asc" if self._accept("asc") or not self._accept("desc") else "desc"}

    def expression(self) -> Json:
        alternatives = self._several(self._conjunction, "or")
        return alternatives[0] if len(alternatives) == 1 else {"op": "or", "children": alternatives}

    def _conjunction(self) -> Json:
        conditions = self._several(self._condition, "and")
        return conditions[0] if len(conditions) == 1 else {"op": "and", "children": conditions}

    def _condition(self) -> Json:
        if self._accept("not"):
            return {"op": "not", "expr": self._condition()}
        left = self._sum()
        for words, op in (("is null", "isnull"), ("is not null", "isnotnull")):
            if self._accept(words):
                return {"op": op, "expr": left}
        for opening, closing in ("()", "[]"):
            if self._accept(f"in {opening}"):
                values = self._several(self._constant)
                self.expect(closing)
                return {"op": "in", "left": left, "right": _literal(values)}
        for symbol, op in _COMPARISONS.items():
            if self._accept(symbol):
                return {"op": op, "left": left, "right": self._sum()}
        return left

    def _sum(self) -> Json:
        total = self._operand()
        while op := "add" if self._accept("+") else "sub" if self._accept("-") else None:
            total = {"op": op, "left": total, "right": self._operand()}
        return total

    def _operand(self) -> Json:
        if self._accept("("):
            inner = self.expression()
            self.expect(")")
            return inner
        if not self._peek().isidentifier() or self._peek().lower() in _CONSTANTS:
            return _literal(self._constant())
        name = {"op": "ident", "name": self._several(self._word, ".")}
        if not self._accept("("):
            return name
        argument = {"op": "star"} if self._accept("*") else self.expression()
        self.expect(")")
        return {"op": "function", "name": name, "args": [argument]}

    def _constant(self) -> Any:
        sign = "-" if self._accept("-") else ""
        token = sign + self._peek()
        if re.fullmatch(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?", token):
            value = json.loads(token)
        elif len(token) > 1 and token[0] in self._quotes:
            value = re.sub(rf"[\\{token[0]}](.)", r"\1", token[1:-1])
        elif token.lower() in _CONSTANTS:
            value = _CONSTANTS[token.lower()]
        else:
            raise self._stuck()
        self._at += 1
        return value
