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
        found: dict[str, list[int]] = {}
        for number, line in enumerate(self.lines, 1):
            found.setdefault(code_of(line), []).append(number)
        return found

    def find(self, frame: Frame) -> int | None:
        """Where the frame's line is now. None if it is gone, or could be one of several."""
        code = code_of(frame.text)
        numbers = self._numbers_by_code.get(code, []) if code else []
        if len(numbers) > 1 and frame.function.isidentifier():
            numbers = [n for n in numbers if self._function_at(n) == frame.function] or numbers
        if frame.line in numbers:
            return frame.line
        return numbers[0] if len(numbers) == 1 else None

    def _function_at(self, number: int) -> str | None:
        around = (
            each for each in self._functions if each.lineno < number <= (each.end_lineno or 0)
        )
        innermost = max(around, key=lambda each: each.lineno, default=None)
        return innermost.name if innermost else None

    @cached_property
    def _functions(self) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
        """Empty for a file that this Python cannot parse."""
        with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            nodes = ast.walk(ast.parse("\n".join(self.lines)))
            return [n for n in nodes if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)]
        return []

    @cached_property
    def ignores(self) -> dict[int, list[str] | None]:
        """The selectors in each `# edgelint:` comment, by line. None for a malformed comment."""
        text, found = "\n".join(self.lines), {}
        if "edgelint" not in text.lower():
            return {}
        with suppress(tokenize.TokenError, SyntaxError):
            for token in tokenize.generate_tokens(io.StringIO(text).readline):
                if token.type == tokenize.COMMENT and is_directive(token.string):
                    found[token.start[0]] = selectors_in(token.string)
        return found
