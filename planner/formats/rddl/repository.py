"""Problems from the optional rddlrepository package, by name and number."""

import importlib.util
from pathlib import Path

from planner.runtime.errors import InputError, listing, suggestion


def repository_files(name: str, instance: str) -> tuple[Path, Path]:
    """The domain's file and the instance's."""
    if importlib.util.find_spec("rddlrepository") is None:
        raise InputError(
            f"there is no file '{name}'; for the RDDL repository, run: pip install rddlrepository"
        )
    from rddlrepository.core.manager import RDDLRepoManager

    manager = RDDLRepoManager()
    if name not in (names := manager.list_problems()):
        cause = f"there is no file or repository problem '{name}'{suggestion(name, names)}"
        raise InputError(cause)
    problem = manager.get_problem(name)
    if instance not in (instances := problem.list_instances()):
        raise InputError(f"{name} has the instances {listing(instances)}, and not '{instance}'")
    return Path(problem.get_domain()), Path(problem.get_instance(instance))
