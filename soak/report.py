"""The checker's result, for people."""

from typing import Any


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items()) or "none"


def _print_resources(processes: list[dict[str, Any]]) -> None:
    if not processes:
        print("resources  not judged: no process lived for five minutes")
        return
    print(f"\n{'PROCESS':<20}{'MINUTES':>8}{'KIB':>20}{'DESCRIPTORS':>14}{'MAPPINGS':>14}")
    for process in processes:
        kib, descriptors, mappings = (
            "{:,} -> {:,}".format(*process[key]) for key in ("kib", "descriptors", "mappings"))
        print(f"{process['name']:<20}{process['seconds'] / 60:>8.1f}{kib:>20}{descriptors:>14}"
              f"{mappings:>14}")


def show(result: dict[str, Any]) -> None:
    print(f"seed       {result['seed']}")
    print(f"faults     {sum(result['faults'].values())} in {result['storms']} storms and "
          f"{result['seconds']} s: {_counts(result['faults'])}")
    for pod, work in result["pods"].items():
        print(f"{pod:<11}{_counts(work)}")
    print(f"refused    {_counts(result['kept-out'])}, from outside a pod")
    print(f"errors     {result['excused-errors']:,} that a fault explains")
    print(f"frames     {_counts(result['frames'])}")
    print("recovery   median {median:.1f} s, longest {longest:.1f} s".format(
        **result["recovery-seconds"]))
    _print_resources(result["processes"])
    print()
    for kind, violation in result["violations"].items():
        print(f"{kind}: {violation['count']:,}")
        for example in violation["examples"]:
            print(f"  {example}")
    print("The soak passed." if result["passed"] else "The soak FAILED.")
