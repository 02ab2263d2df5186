"""Errors that the user can mend."""


class InputError(ValueError):
    """A bad setting, file, column or label. Shown as one message, without a traceback."""


ERROR_PREFIX = "fedlm-guard: error: "
