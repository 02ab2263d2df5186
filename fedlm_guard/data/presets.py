"""The papers' data sets on the Hugging Face Hub."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    hub_id: str
    description: str = ""
    text_column: str = "text"
    label_column: str = "label"
    subset: str | None = None
    revision: str | None = None
    classes: Mapping[int, int] | None = None  # label to class; rows with other labels are left out
    by_line: bool = False  # its rows are long passages


PRESETS = {
    "sst2": Preset("SetFit/sst2", "SST-2 sentences, 2 classes"),
    "ag_news": Preset("fancyzhx/ag_news", "AG News, 4 classes"),
    "yelp": Preset("fancyzhx/yelp_polarity", "Yelp reviews, 2 classes"),
    "amazon": Preset("fancyzhx/amazon_polarity", "Amazon reviews, 2 classes", "content"),
    "amazon_fine_food": Preset(
        "jhan21/amazon-food-reviews-dataset",
        "food reviews: 1 or 2 stars against 4 or 5",
        "Text",
        "Score",
        classes={1: 0, 2: 0, 4: 1, 5: 1},
    ),
    "sentiment140": Preset(
        "stanfordnlp/sentiment140",
        "tweets, 2 classes",
        label_column="sentiment",
        revision="refs/convert/parquet",
        classes={0: 0, 4: 1},
    ),
    "shakespeare": Preset("Trelis/tiny-shakespeare", "lines of plays", "Text", by_line=True),
    "wikitext-2": Preset("Salesforce/wikitext", "Wikipedia text", subset="wikitext-2-raw-v1"),
}
