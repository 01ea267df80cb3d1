#!/usr/bin/python3 -B
"""Slurm's EpilogSlurmctld: deletes the job's pod."""

import argparse

from job_pods import JobPods, job_wants_pod
from ttp_slurm import Failure, Settings, log, main, persist


def delete_pods(pods: JobPods, only: str | None) -> None:
    names = [pod["name"] for pod in pods.all() if pods.is_ours(pod)]
    running = {} if only else pods.running()
    unenforced = []
    for name in names:
        if name == only or not (only or name in running):
            unenforced += pods.delete(name)["unenforced"]
            log(f"deleted the pod {name}")
    if unenforced:
        raise Failure(f"{', '.join(unenforced)} may reach the former pod until the nodes catch up; "
                      "see 'ttpcli status'")


def epilog(settings: Settings, options: argparse.Namespace) -> None:
    if options.stale or job_wants_pod(settings):
        pods = JobPods(settings)
        only = None if options.stale else pods.this_job()
        persist(lambda: delete_pods(pods, only), settings.patience_s)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("epilog", description=__doc__)
    parser.add_argument("--stale", action="store_true",
                        help="delete the pods of all finished jobs of $SLURM_CLUSTER_NAME instead")
    main(parser, epilog)
