"""`planner psdd`"""

import click

from planner.cli.psdd_learn import learn
from planner.cli.psdd_logic import count, equivalent
from planner.cli.psdd_meaning import draw, explain
from planner.cli.psdd_query import query, sample


@click.group(
    commands=[learn, query, sample, explain, draw, count, equivalent],
    short_help="Learn and query distributions that obey logical constraints.",
)
def psdd() -> None:
    """Learn and query probabilistic sentential decision diagrams (PSDDs). A PSDD gives probability
    0 to everything that a constraint forbids, and answers queries exactly.

    \b
    A CONSTRAINT is a file (the planner's language, DIMACS CNF, .sdd or .psdd), or one of:
      exactly-one:a,b,c    rankings:10    rankings:tuna,squid,egg
      paths:4x4            paths:roads.csv:home:work
      trees:4x4            trees:roads.csv

    \b
    Examples:
      planner psdd learn courses --constraint courses -o courses.psdd
      planner psdd query courses.psdd kr=true --given ai=true
    """
