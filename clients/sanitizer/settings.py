"""Every threshold of the sanitizer, typed and validated."""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from clients.names import unknown


class Settings(BaseModel):
    """See docs/sanitizer.md for what each one does."""

    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False)

    max_removed: float = Field(0.3, ge=0, le=1)
    block_rows: int = Field(20_000, ge=100)

    language: Literal["en", "de", "es", "fr", "hu", "it", "nl", "ru", "any"] = "en"
    readability_sigmas: float = Field(2.0, ge=0)
    word_sigmas: float = Field(3.0, ge=0)
    perturb_probability: float = Field(0.6, ge=0, le=1)
    synonym_share: float = Field(0.7, ge=0, le=1)
    ngram_words: int = Field(2, ge=1, le=20)
    ngram_characters: int = Field(5, ge=1, le=20)
    ngram_sigmas: float = Field(3.0, ge=0)
    ngram_max_removed: float = Field(0.1, ge=0, le=1)
    max_counters: int = Field(2_000_000, ge=100)

    min_rows: int = Field(5, ge=2)
    association_evidence: float = Field(6.0, gt=0)
    style_evidence: float = Field(5.0, gt=0)
    repetition_words: int = Field(3, ge=2, le=12)
    repetition_evidence: float = Field(20.0, gt=0)
    repetition_share: float = Field(0.01, ge=0, le=1)

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> "Settings":
        """Take names with hyphens or underscores; raise ValueError naming a wrong one."""
        values = {}
        for name, value in given.items():
            field = name.replace("-", "_")
            if field not in cls.model_fields:
                raise ValueError(unknown("sanitizer setting", name, cls.model_fields))
            values[field] = value
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(
                f"sanitizer setting {first['loc'][0]} = {first['input']!r}: {first['msg'].lower()}"
            ) from None
