"""A model in a few lines, for `edgelint show`."""

from edgelint.findings.facts import model_facts, program_facts
from edgelint.report.escapes import printable
from edgelint_passes.analysis.kernels import cpu_operators
from edgelint_passes.analysis.softmax_guards import usual_nodes
from edgelint_passes.ir import Model

_MAX_NAMED = 8


def summary_lines(model: Model) -> list[str]:
    lines = [f"{name}: {fact}" for name, fact in model_facts(model).items()]
    for program in model.programs:
        if not program.is_getter:
            lines.append(f"method {program.name}")
            lines += [f"  {name}: {fact}" for name, fact in program_facts(program).items()]
        if program.is_lowered and (counts := cpu_operators(usual_nodes(program))):
            common = [(name.partition("::")[2], count) for name, count in counts.most_common()]
            named = ", ".join(f"{count} {title}" for title, count in common[:_MAX_NAMED])
            lines.append(f"  on the CPU: {named}{', ...' if common[_MAX_NAMED:] else ''}")
    return [printable(line) for line in lines]
