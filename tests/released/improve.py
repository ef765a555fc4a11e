"""Pin today's seeded results of the agents that have improved since a release.

python tests/released/improve.py SMALL_NB101_FILE
"""

import json
import sys
from pathlib import Path

import made_up

# The first two have defaults that follow the budget, and the last breaks ties at random.
IMPROVED = ("reinforce", "pqt", "asha")


def main(data):
    found = {}
    for case in made_up.SEEDED:
        if case[0] == "bandit" and case[1] in IMPROVED:
            found[str(case)] = {"NASTable-v0": made_up.fingerprints(*case, data)["NASTable-v0"]}
    for case in made_up.SEEDED_FEATURES:
        if case[1] in IMPROVED:
            found[str(case)] = made_up.feature_fingerprint(*case)
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in found.items())
    Path(__file__).with_name("improved.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main(sys.argv[1])
