"""A Python file of the repository."""

import ast
import io
import tokenize
import warnings
from contextlib import suppress
from functools import cached_property

from edgelint.project.comments import is_directive, selectors_in
from edgelint.project.traces import Frame, code_of


class SourceFile:
    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.lines = text.split("\n")

    @cached_property
    def _numbers_by_code(self) -> dict[str, list[int]]:
        numbers: dict[str, list[int]] = {}
        for number, line in enumerate(self.lines, 1):
            numbers.setdefault(code_of(line), []).append(number)
        return numbers

    def find(self, frame: Frame) -> int | None:
        """The frame's current line number, or None if the line is gone or ambiguous."""
        code = code_of(frame.text)
        numbers = self._numbers_by_code.get(code, []) if code else []
        if len(numbers) > 1 and frame.function.isidentifier():
            numbers = [n for n in numbers if self._function_at(n) == frame.function] or numbers
        if frame.line in numbers:
            return frame.line
        return numbers[0] if len(numbers) == 1 else None

    def _function_at(self, number: int) -> str | None:
        around = (f for f in self._functions if f.lineno < number <= (f.end_lineno or 0))
        innermost = max(around, key=lambda function: function.lineno, default=None)
        return innermost.name if innermost else None

    @cached_property
    def _functions(self) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
        """Every function in the file, or none if this Python cannot parse it."""
        with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            nodes = ast.walk(ast.parse("\n".join(self.lines)))
            return [n for n in nodes if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)]
        return []

    @cached_property
    def ignores(self) -> dict[int, list[str] | None]:
        """The selectors in each `# edgelint:` comment, by line. None for a malformed comment."""
        text, by_line = "\n".join(self.lines), {}
        if "edgelint" not in text.lower():
            return {}
        with suppress(tokenize.TokenError, SyntaxError):
            for token in tokenize.generate_tokens(io.StringIO(text).readline):
                if token.type == tokenize.COMMENT and is_directive(token.string):
                    by_line[token.start[0]] = selectors_in(token.string)
        return by_line
