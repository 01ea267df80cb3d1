"""The checker's result, for people."""

from typing import Any


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items()) or "none"


def _print_resources(processes: list[dict[str, Any]]) -> None:
    if not processes:
        print("resources  not judged: no process lived for five minutes")
        return
    figures = ("private-kib", "shared-kib", "descriptors", "mappings")
    print(f"\n{'PROCESS':<19}MINUTES", *(f"{figure.upper():>17}" for figure in figures))
    for process in processes:
        print(f"{process['name']:<19}{process['seconds'] / 60:>7.1f}",
              *("{:,} -> {:,}".format(*process[figure]).rjust(17) for figure in figures))


def show(result: dict[str, Any]) -> None:
    print(f"seed       {result['seed']}")
    print(f"faults     {sum(result['faults'].values())} in {result['storms']} storms and "
          f"{result['seconds']} s: {_counts(result['faults'])}")
    for pod, work in result["pods"].items():
        print(f"{pod:<11}{_counts(work)}")
    print(f"switches   {result['sums-in-switches']:,} of the ranks' sums")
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
