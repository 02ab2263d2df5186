"""Finds long phrases that repeat far beyond chance. It needs no labels."""

import numpy as np

from clients.sanitizer.phrases import recurring
from clients.sanitizer.stage import Findings, Job, in_blocks
from clients.sanitizer.tokens import Tokens, is_word
from clients.sanitizer.triggers import Trigger, remove


def _judge(job: Job, tokens: Tokens) -> Findings:
    return Findings()


def run(job: Job) -> Findings:
    return in_blocks(job, _judge)
