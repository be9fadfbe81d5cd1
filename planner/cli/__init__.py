"""The commands: the only code that prints or exits.

Each command imports the engine inside its function, so that `--help` answers at once.
"""

import atexit
import gc
import io
import os
import sys
import warnings
from typing import Any, NamedTuple

import click

from planner.cli.bench import bench, compare
from planner.cli.check import check
from planner.cli.common import print_json
from planner.cli.completion import completion
from planner.cli.convert import convert
from planner.cli.domains import domains
from planner.cli.evaluate import evaluate
from planner.cli.explain import explain
from planner.cli.export import export
from planner.cli.graph import graph
from planner.cli.infer import infer
from planner.cli.learn import learn
from planner.cli.mmap import mmap
from planner.cli.optimize import optimize
from planner.cli.plan import plan
from planner.cli.plot import plot
from planner.cli.psdd import psdd
from planner.cli.query import query
from planner.cli.report import report
from planner.cli.simulate import simulate
from planner.cli.solve import solve
from planner.cli.ssat import ssat
from planner.cli.sweep import sweep
from planner.model.limits import OBJECTS_BETWEEN_COLLECTIONS, allow_deep_nesting
from planner.runtime.errors import InputError, ModelWarning
from planner.runtime.status import (
    BAD_INPUT,
    INTERRUPTED,
    LIMIT_REACHED,
    OutOfMemory,
    Status,
    error_for,
    error_keys,
)

_SECTIONS: dict[str, list[click.Command]] = {
    "Models": [domains, check, convert],
    "Solving": [solve, sweep, plan, optimize],
    "Using a solution": [query, explain, export, plot, report, simulate, evaluate],
    "Inference and learning": [infer, graph, mmap, ssat, learn, psdd],
    "Tools": [bench, compare, completion],
}


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:<10}", c.get_short_help_str()) for c in commands])

    def invoke(self, ctx: click.Context) -> Any:
        wants_json = "--json" in ctx.args
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("default", ModelWarning)
                warnings.showwarning = lambda text, *_, **__: click.echo(
                    f"warning: {text}", err=True
                )
                return super().invoke(ctx)
        except click.UsageError as error:
            if wants_json:
                print_json(error_keys(InputError(error.format_message())))
            raise
        except InputError as error:
            failure = _refusal(error)
        except RecursionError:
            failure = _refusal(InputError("the model nests its expressions too deeply"))
        except MemoryError as error:
            cause = error if isinstance(error, OutOfMemory) else error_for(Status.MEMORY_LIMIT)
            failure = _stop(Status.MEMORY_LIMIT, str(cause))
        except TimeoutError as error:
            failure = _stop(Status.TIME_LIMIT, str(error))
        except OSError as error:
            if not error.filename:
                raise
            failure = _refusal(InputError(f"{error.filename}: {error.strerror}"))
        except KeyboardInterrupt:
            failure = _Failure("interrupted", {"status": Status.INTERRUPTED.value}, INTERRUPTED)
        if wants_json:
            print_json(failure.document)
        click.echo(failure.message, err=True)
        raise SystemExit(failure.code)


class _Failure(NamedTuple):
    message: str
    document: dict[str, Any]  # for --json
    code: int


def _refusal(error: InputError) -> _Failure:
    return _Failure(f"error: {error}", error_keys(error), BAD_INPUT)


def _stop(status: Status, cause: str) -> _Failure:
    return _Failure(f"error: {cause}", {"status": status.value, "error": cause}, LIMIT_REACHED)


@click.group(
    cls=_Commands,
    commands=[command for section in _SECTIONS.values() for command in section],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="planner")
def main() -> None:
    """Find the best policy for a factored Markov decision process, with proven error bounds.

    \b
    Try:
      planner solve sysadmin --horizon 10 --approx 0.05
      planner export sysadmin.solution -o policy.png
    """
    allow_deep_nesting()


def start() -> None:
    """The entry point of the process."""
    # Nothing here multiplies large matrices, and idle BLAS threads would spin on our cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack users' letters
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # spares a last collection
    main()
