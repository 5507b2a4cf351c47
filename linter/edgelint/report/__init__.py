"""Findings and graphs as text, one module a format."""

import importlib

from edgelint.results import Report

FORMATS = ("text", "json", "sarif", "github", "markdown", "html")


def render(report: Report, format: str) -> str:
    """Imports the one format's module, since SARIF's library is slow to load."""
    text: str = importlib.import_module(f"edgelint.report.{format}").render(report)
    return text
