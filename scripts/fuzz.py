"""Fuzz each reader through its command, guided by coverage. It needs: pip install atheris

python scripts/fuzz.py SECONDS [READER ...]

Any exception, and any run of over ten seconds, is a finding. Its input is saved in fuzz.findings.
"""

import importlib
import os
import pkgutil
import random
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["planner"], enable_loader_override=False):
    import planner

    for module in pkgutil.walk_packages(planner.__path__, "planner."):
        if module.name != "planner.__main__":
            importlib.import_module(module.name)
    from samples import READERS, run, write_samples

FINDINGS = Path("fuzz.findings").resolve()
TOKEN = re.compile(rb"\s+|[\d.]+(?:e-?\d+)?|[\w-]+|.", re.S)
ODD = [b"0", b"-1", b"1e308", b"1e-320", b"9" * 30, b"inf", b"nan", b"0.5", b'""', b"'", b"\n"]


class Slow(BaseException):
    pass


def give_up(*_: object) -> None:
    raise Slow


def mutated(data: bytes, most: int, seed: int) -> bytes:
    """Change the input, mostly by whole tokens, as few changes of bytes get past a grammar."""
    rng, tokens = random.Random(seed), TOKEN.findall(data)
    if not tokens or rng.random() < 0.15:
        return atheris.Mutate(data, most)
    i, j = (rng.choice([n for n, t in enumerate(tokens) if t.strip()] or [0]) for _ in "ij")
    similar = [t for t in tokens if t[:1].isalpha() == tokens[i][:1].isalpha() and t.strip()]
    span = rng.choice([1, 1, 2, 3, 8, 20])
    match rng.randrange(5):
        case 0:
            del tokens[i : i + span]
        case 1:
            tokens[i:i] = tokens[j : j + span]
        case 2:
            numbers = [n for n, t in enumerate(tokens) if t[:1].isdigit()]
            tokens[rng.choice(numbers or [i])] = rng.choice(ODD)
        case _:
            tokens[i] = rng.choice(similar or ODD)
    return b"".join(tokens)[:most]


def fuzz(reader: str, seconds: float) -> None:
    name, *commands = READERS[reader]
    write_samples()
    Path("corpus").mkdir()
    Path("corpus/sample").write_bytes(Path(name).read_bytes())
    ends, found, count = time.monotonic() + seconds, set(), 0

    def attempt(data: bytes) -> None:
        nonlocal count
        count += 1
        Path(name).write_bytes(data)
        signal.setitimer(signal.ITIMER_VIRTUAL, 10)
        try:
            all(run(command) == 0 for command in commands)
        except (Exception, Slow) as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = [frame for frame in frames if "planner" in Path(frame.filename).parts][-1]
            if (place := f"{Path(last.filename).stem}-{last.lineno}") not in found:
                found.add(place)
                FINDINGS.mkdir(exist_ok=True)
                (FINDINGS / f"{reader}-{place}").write_bytes(data)
                print(f"{reader}-{place}: {error!r:.150}", flush=True)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if time.monotonic() > ends:
            print(f"{reader}: {count:,} inputs, {len(found)} findings", flush=True)
            os._exit(bool(found))

    signal.signal(signal.SIGVTALRM, give_up)
    resource.setrlimit(resource.RLIMIT_AS, (6 * 2**30, 6 * 2**30))
    flags = ["-verbosity=0", "-rss_limit_mb=0", "-timeout=60", f"-artifact_prefix={FINDINGS}-"]
    atheris.Setup(["fuzz", "corpus", "-max_len=20000", *flags], attempt, custom_mutator=mutated)
    atheris.Fuzz()


if __name__ == "__main__":
    failures = 0
    for each in sys.argv[2:] or READERS:
        with tempfile.TemporaryDirectory() as place:
            if not os.fork():  # libFuzzer runs once in a process, and instrumenting is slow
                os.chdir(place)
                fuzz(each, float(sys.argv[1]))
            failures += os.wait()[1] != 0
    sys.exit(bool(failures))
