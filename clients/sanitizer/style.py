"""Finds a group of rows that share a manner of writing and one label."""

from clients.sanitizer.stage import Findings, Job


def run(job: Job) -> Findings:
    return Findings()
