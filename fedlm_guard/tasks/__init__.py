"""A task owns its model, batching, loss and metrics. Nothing else branches on it."""

TASKS = {
    "classification": "fedlm_guard.tasks.classification:Classification",
    "causal-lm": "fedlm_guard.tasks.causal_lm:CausalLM",
}
