"""Times every interface against its fastest peer, in one run, and prints two tables.

Name groups to run only those. All of them take about 15 minutes and 4 GB of disk. Vowpal Wabbit
is skipped unless the environment variable VW_PYTHON names an interpreter that can import it.
"""

import argparse

from benchmarks import calls, commands, learners
from benchmarks.timing import print_measurements

GROUPS = {
    function.__name__.removeprefix("time_"): function
    for module in (commands, calls, learners)
    for function in module.GROUPS
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups", nargs="*", choices=list(GROUPS), metavar="GROUP", help=", ".join(GROUPS)
    )
    names = parser.parse_args().groups or GROUPS
    print_measurements(measurement for name in names for measurement in GROUPS[name]())


if __name__ == "__main__":
    main()
