"""Solutions can be pickled, although the kernel's objects cannot."""

from functools import cached_property


class PickledWithoutCaches:
    """A pickled copy lacks the values of its cached properties, and works them out again."""

    def __getstate__(self) -> dict[str, object]:
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }
