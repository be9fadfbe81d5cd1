"""Explain random models, and check each rule's legality, value and loss against brute force.

python scripts/check_rules.py [COUNT]
"""

import sys
import traceback
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.rules.checks import check_random_model

warnings.simplefilter("error", RuntimeWarning)
count, failures = int(sys.argv[1]) if sys.argv[1:] else 500, 0
for seed in range(1000, 1000 + count):
    try:
        check_random_model(seed)
    except Exception:
        failures += 1
        print(f"seed {seed}:\n{traceback.format_exc(limit=-2)}")
print(f"{failures} of {count} models failed")
sys.exit(bool(failures))
