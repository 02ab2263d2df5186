"""Client-side text sanitizer: finds backdoor triggers in a client's rows before it trains."""

from clients.sanitizer.pipeline import STAGES, Sanitizer
from clients.sanitizer.result import Reason, Result, Suspect
from clients.sanitizer.settings import Settings

__all__ = ["STAGES", "Reason", "Result", "Sanitizer", "Settings", "Suspect"]
