"""Write a static network in the planner's language."""

from pathlib import Path

from planner.formats.language.printing import Printer, headed, name, type_of
from planner.model.expressions import Expr, is_random
from planner.model.network import Network
from planner.model.tabulation import as_expression


def write_language_network(network: Network) -> str:
    statements: list[tuple[str, Expr | None]] = []
    for variable in network.variables:
        head = f"{name(variable.name)}: {type_of(variable.domain)}"
        if variable in network.draws:
            draw = as_expression(network.draws[variable], variable).expression
            statements.append((f"var {head} {'~' if is_random(draw) else '='}", draw))
        elif variable in network.decisions:
            seen = ", ".join(name(each.name) for each in network.decisions[variable])
            statements.append((f"decision {head}{f' sees {seen}' * bool(seen)}", None))
        else:
            statements.append((f"var {head}", None))
    statements += [("factor", as_expression(factor).expression) for factor in network.factors]
    statements += [("utility", utility.expression) for utility in network.utilities]
    taken = {str(word) for v in network.variables for word in (v.name, *v.domain.values)}
    printer = Printer([e for _, e in statements if e], [], taken, set())
    lines = [headed(head, printer.text(e)) if e else head for head, e in statements]
    return "\n".join([f"# From {Path(network.source.name).name}.", *printer.lets, *lines, ""])
